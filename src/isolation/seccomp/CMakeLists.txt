# Compiling a filter takes 2 ms, so a tool compiles the built-in ones during the build.
add_library(seccomp_compiler STATIC rules.cpp allowlist.cpp compile.cpp)
target_link_libraries(seccomp_compiler PUBLIC sys libseccomp.a)
add_executable(precompile_filters precompile.cpp)
target_link_libraries(precompile_filters PRIVATE seccomp_compiler)
add_custom_command(OUTPUT precompiled.inc COMMAND precompile_filters precompiled.inc DEPENDS precompile_filters)

add_library(seccomp_filters STATIC filters.cpp precompiled.inc)
target_include_directories(seccomp_filters PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(seccomp_filters PUBLIC seccomp_compiler)
