set(tested_modules explain mcp)
if(CMAKE_BUILD_TYPE STREQUAL "Sanitize")
  include(sanitized.cmake)
endif()

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit_tests ${unit_sources})
# Unoptimised, because Catch2's macros take three times as long to compile otherwise.
target_compile_options(unit_tests PRIVATE -O0 -U_FORTIFY_SOURCE)
target_precompile_headers(unit_tests PRIVATE <catch2/catch.hpp> <fmt/format.h> <functional> <map> <variant>)
target_link_libraries(unit_tests PRIVATE Catch2::Catch2WithMain ${tested_modules})

# scripts/fuzz configures this. Other builds keep the sources as a target that nothing asks for, so that
# clang-tidy finds their commands.
file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.cpp)
add_executable(fuzz EXCLUDE_FROM_ALL ${fuzz_sources})
target_precompile_headers(fuzz REUSE_FROM limits)
target_link_libraries(fuzz PRIVATE ${tested_modules})
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)

# The end-to-end tests run these. Making a call fail is written for x86-64's registers.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" AND NOT CMAKE_BUILD_TYPE STREQUAL "Sanitize")
  add_executable(fail_call tools/fail_call.cpp)
  target_link_libraries(fail_call PRIVATE libseccomp.a)
  add_executable(wall_probe tools/wall_probe.cpp)
  add_dependencies(unit_tests fail_call wall_probe)
endif()
