agentbox_module(approval audit backends)
