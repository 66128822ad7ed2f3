agentbox_module(sys core)
