add_subdirectory(seccomp)
agentbox_module(isolation plan seccomp_filters)
file(GLOB guest_sources CONFIGURE_DEPENDS guest/*.cpp)
target_sources(isolation PRIVATE ${guest_sources})

# A tiny shared library that gvisor_init.cpp embeds. It must get none of the binary's own link flags.
# Every program in the guest loads it, so it is laid out for the fewest mappings and page faults.
set(preload ${CMAKE_CURRENT_BINARY_DIR}/statx.so)
file(GLOB preload_sources CONFIGURE_DEPENDS guest/preload/*.cpp)
add_custom_command(OUTPUT ${preload} DEPENDS ${preload_sources}
  COMMAND ${CMAKE_CXX_COMPILER} -O2 -s -shared -fPIC -nostdlib -fno-exceptions -fno-plt
          -Wl,-z,noseparate-code,-z,norelro
          -o ${preload} ${preload_sources})
set_source_files_properties(guest/gvisor_init.cpp PROPERTIES
  OBJECT_DEPENDS ${preload} COMPILE_DEFINITIONS STATX_LIBRARY="${preload}" SKIP_PRECOMPILE_HEADERS ON)
