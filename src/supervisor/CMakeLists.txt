agentbox_module(supervisor changes covers findings packages stdio trace)
