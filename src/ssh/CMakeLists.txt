agentbox_module(ssh gate)
