add_subdirectory(seccomp)
agentbox_module(isolation plan seccomp_filters)
file(GLOB guest_sources CONFIGURE_DEPENDS guest/*.cpp)
target_sources(isolation PRIVATE ${guest_sources})
