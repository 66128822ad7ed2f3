agentbox_module(privsep sys libseccomp.a)
