agentbox_module(supervisor changes covers findings home packages stdio trace)
