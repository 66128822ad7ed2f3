agentbox_module(backends jobs image)

# A tiny shared library that gvisor/init.cpp embeds. It must get none of the binary's own link flags.
# Every program in the guest loads it, so it is laid out for the fewest mappings and page faults.
set(preload ${CMAKE_CURRENT_BINARY_DIR}/statx.so)
file(GLOB preload_sources CONFIGURE_DEPENDS gvisor/preload/*.cpp)
add_custom_command(OUTPUT ${preload} DEPENDS ${preload_sources}
  COMMAND ${CMAKE_CXX_COMPILER} -O2 -s -shared -fPIC -nostdlib -fno-exceptions -fno-plt
          -Wl,-z,noseparate-code,-z,norelro
          -o ${preload} ${preload_sources})
set_source_files_properties(gvisor/init.cpp PROPERTIES
  OBJECT_DEPENDS ${preload} COMPILE_DEFINITIONS STATX_LIBRARY="${preload}" SKIP_PRECOMPILE_HEADERS ON)
