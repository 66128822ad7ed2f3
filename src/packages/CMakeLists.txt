agentbox_module(packages workspace gate libyaml.a)
