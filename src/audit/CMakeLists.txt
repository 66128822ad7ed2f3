agentbox_module(audit lifecycle)
