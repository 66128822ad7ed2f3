agentbox_module(audit lifecycle libcrypto.a)
