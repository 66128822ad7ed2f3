agentbox_module(jobs broker)
