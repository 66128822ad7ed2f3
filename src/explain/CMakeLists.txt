agentbox_module(explain supervisor)
