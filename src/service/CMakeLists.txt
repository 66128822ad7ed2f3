agentbox_module(service supervisor)
