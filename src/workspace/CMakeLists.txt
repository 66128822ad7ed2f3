agentbox_module(workspace plan privsep libarchive.a libzstd.a liblzma.a libbz2.a libz.a libcrypto.a)
