agentbox_module(supervisor changes covers findings home packages ssh stdio trace)
