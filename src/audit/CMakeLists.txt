agentbox_module(audit plan libcrypto.a)
