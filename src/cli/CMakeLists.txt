file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(agentbox ${sources})
target_link_libraries(agentbox PRIVATE explain mcp)
target_precompile_headers(agentbox REUSE_FROM limits)
set_source_files_properties(main.cpp mcp.cpp PROPERTIES COMPILE_DEFINITIONS AGENTBOX_VERSION="${PROJECT_VERSION}")
# Static, so that it starts 3 ms sooner and works alone in any root; PIE, so that it still gets ASLR.
target_link_options(agentbox PRIVATE -static-pie -Wl,--gc-sections,-z,relro,-z,now,-z,noexecstack,-z,pack-relative-relocs)
set_target_properties(agentbox PROPERTIES LINK_SEARCH_START_STATIC ON LINK_SEARCH_END_STATIC ON)

install(TARGETS agentbox)
include(links.cmake)
function(install_completion shell folder file)
  add_custom_command(TARGET agentbox POST_BUILD COMMAND agentbox completion ${shell} > completion.${shell}
    WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/completion.${shell} DESTINATION share/${folder} RENAME ${file})
endfunction()
install_completion(bash bash-completion/completions agentbox)
install_completion(zsh zsh/site-functions _agentbox)
install_completion(fish fish/vendor_completions.d agentbox.fish)
