agentbox_module(covers quarantine backends audit)
