# NAME.SECTION.md becomes the man page NAME.SECTION, where lowdown is installed.
find_program(LOWDOWN lowdown)
file(GLOB sources CONFIGURE_DEPENDS *.md)
set(pages "")
foreach(source ${sources})
  get_filename_component(page ${source} NAME_WLE)
  if(LOWDOWN AND page MATCHES "^(.*)\\.([1-8])$")
    add_custom_command(OUTPUT ${page} DEPENDS ${source}
      COMMAND ${LOWDOWN} -s -Tman --out-no-smarty -M title=${CMAKE_MATCH_1} -M section=${CMAKE_MATCH_2} -o ${page} ${source})
    install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${page} DESTINATION share/man/man${CMAKE_MATCH_2})
    list(APPEND pages ${page})
  endif()
endforeach()
add_custom_target(manual ALL DEPENDS ${pages})
