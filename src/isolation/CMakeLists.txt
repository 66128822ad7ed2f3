add_subdirectory(seccomp)
agentbox_module(isolation plan seccomp_filters)
