agentbox_module(mcp service)
