agentbox_module(findings gate)
