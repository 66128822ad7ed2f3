agentbox_module(supervisor changes covers findings stdio trace)
