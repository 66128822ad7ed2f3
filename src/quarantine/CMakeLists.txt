agentbox_module(quarantine workspace)
