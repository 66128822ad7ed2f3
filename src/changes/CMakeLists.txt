agentbox_module(changes quarantine)
