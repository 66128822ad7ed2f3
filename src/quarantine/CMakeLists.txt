agentbox_module(quarantine workspace lifecycle)
