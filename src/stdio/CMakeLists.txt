agentbox_module(stdio lifecycle)
