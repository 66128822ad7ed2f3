agentbox_module(supervisor isolation limits $<TARGET_NAME_IF_EXISTS:gate> $<TARGET_NAME_IF_EXISTS:workspace>)
