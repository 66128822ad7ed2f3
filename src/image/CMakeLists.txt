# Only tar, ar and four decompressors are called, so the rest of libarchive, and what that needs, stays out.
agentbox_module(image seccomp_filters privsep libarchive.a libzstd.a liblzma.a libbz2.a libz.a libcrypto.a libseccomp.a)
