agentbox_module(supervisor isolation limits gate workspace quarantine $<TARGET_NAME_IF_EXISTS:audit> $<TARGET_NAME_IF_EXISTS:image>)
