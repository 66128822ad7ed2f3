agentbox_module(plan policy host libinih.a)
