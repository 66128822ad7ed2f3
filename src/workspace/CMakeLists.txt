agentbox_module(workspace plan privsep libz.a libcrypto.a)
