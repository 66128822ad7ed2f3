agentbox_module(git sys libcrypto.a)
