agentbox_module(nesting audit backends privsep stdio)
