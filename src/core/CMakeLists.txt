# The trusted core links nothing but libc and the C++ library. It compiles fmt in, and gets its seccomp
# filters as libseccomp's output.
agentbox_module(core)
target_include_directories(core PUBLIC ${PROJECT_SOURCE_DIR}/src)
