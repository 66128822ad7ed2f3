agentbox_module(home quarantine)
