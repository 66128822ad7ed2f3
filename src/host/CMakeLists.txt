agentbox_module(host policy)
