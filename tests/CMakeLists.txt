file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit_tests ${unit_sources})
# Unoptimised, because Catch2's macros take three times as long to compile otherwise.
target_compile_options(unit_tests PRIVATE -O0 -U_FORTIFY_SOURCE)
target_precompile_headers(unit_tests PRIVATE <catch2/catch.hpp> <fmt/format.h> <functional> <map> <variant>)
target_link_libraries(unit_tests PRIVATE Catch2::Catch2WithMain)
foreach(module policy plan isolation limits gate workspace audit image supervisor service)
  target_link_libraries(unit_tests PRIVATE $<TARGET_NAME_IF_EXISTS:${module}>)
endforeach()
