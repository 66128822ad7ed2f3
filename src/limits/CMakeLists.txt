agentbox_module(limits plan)
