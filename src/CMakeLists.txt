find_package(fmt REQUIRED)
find_package(Boost 1.81 REQUIRED)
include_directories(${CMAKE_CURRENT_SOURCE_DIR})

# Init waits for the plan, and inlining shortens that wait by a tenth.
set(modules_built_for_speed sys git policy host plan)

# One library a folder. Its arguments are the layers below it and the libraries that it needs.
function(agentbox_module name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
  # A precompiled header serves only code that is optimised alike.
  set(owner_of_headers limits)
  if(name IN_LIST modules_built_for_speed)
    target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-O2>)
    set(owner_of_headers sys)
  endif()
  if(name STREQUAL owner_of_headers)
    target_precompile_headers(${name} PRIVATE
      <algorithm> <chrono> <functional> <map> <memory> <optional> <set> <string> <variant> <vector> <fmt/format.h>)
  else()
    target_precompile_headers(${name} REUSE_FROM ${owner_of_headers})
  endif()
endfunction()

foreach(module sys git policy host plan limits isolation gate workspace quarantine audit image supervisor explain service cli)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${module}/CMakeLists.txt)
    add_subdirectory(${module})
  endif()
endforeach()
