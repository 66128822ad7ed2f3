agentbox_module(workspace plan privsep libzstd.a liblzma.a libbz2.a libz.a libcrypto.a)
