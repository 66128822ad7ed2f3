agentbox_module(lifecycle limits)
