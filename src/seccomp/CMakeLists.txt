agentbox_module(seccomp_filters plan libseccomp.a)

# Compiling a filter takes milliseconds, so a tool compiles the usual ones during the build.
add_executable(precompile_filters precompile.cpp compile.cpp)
target_link_libraries(precompile_filters PRIVATE sys libseccomp.a)
add_custom_command(OUTPUT precompiled.inc COMMAND precompile_filters precompiled.inc DEPENDS precompile_filters)
target_sources(seccomp_filters PRIVATE precompiled.inc)
target_include_directories(seccomp_filters PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
