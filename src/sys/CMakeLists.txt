agentbox_module(sys core libcrypto.a)
