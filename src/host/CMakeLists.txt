agentbox_module(host sys)
