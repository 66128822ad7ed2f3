agentbox_module(trace backends lifecycle)
