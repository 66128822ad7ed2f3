file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(agentbox ${sources})
target_link_libraries(agentbox PRIVATE supervisor)
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS AGENTBOX_VERSION="${PROJECT_VERSION}")
# Static, so that it starts 3 ms sooner and works alone in any root; PIE, so that it still gets ASLR.
target_link_options(agentbox PRIVATE -static-pie -Wl,--gc-sections,-z,relro,-z,now,-z,noexecstack,-z,pack-relative-relocs)
set_target_properties(agentbox PROPERTIES LINK_SEARCH_START_STATIC ON LINK_SEARCH_END_STATIC ON)
install(TARGETS agentbox)
install(FILES ${PROJECT_SOURCE_DIR}/profiles/agentbox.apparmor DESTINATION share/agentbox)
# Unoptimised, the code that runs before libc would call functions that need it.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" AND CMAKE_BUILD_TYPE STREQUAL "Release")
  set_source_files_properties(entry.cpp PROPERTIES COMPILE_DEFINITIONS AGENTBOX_LATE_RELOCATION)
  target_link_options(agentbox PRIVATE -Wl,-e,agentbox_entry -Wl,-T,${CMAKE_CURRENT_SOURCE_DIR}/late_relocation.ld)
endif()
