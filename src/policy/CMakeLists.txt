agentbox_module(policy sys libre2.a)

# The built-in profiles become string literals, so that the binary works when copied alone.
file(GLOB profile_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/profiles/*.toml)
set(embedded "")
foreach(file ${profile_files})
  get_filename_component(name ${file} NAME_WE)
  file(READ ${file} text)
  string(APPEND embedded "{\"${name}\", R\"toml(${text})toml\"},\n")
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${profile_files})
file(GENERATE OUTPUT builtin_profiles.inc CONTENT "${embedded}")
target_include_directories(policy PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
