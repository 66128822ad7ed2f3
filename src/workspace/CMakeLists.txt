agentbox_module(workspace plan libz.a libcrypto.a)
