find_package(fmt REQUIRED)
find_package(Boost 1.81 REQUIRED)
include_directories(${CMAKE_CURRENT_SOURCE_DIR})

# Init waits for the plan, and inlining shortens that wait by a tenth.
set(modules_built_for_speed core sys git policy host plan)

# One library a folder. Its arguments are the layers below it and the libraries that it needs.
function(agentbox_module name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/(preload/[^/]*|precompile\\.cpp)$")  # these are programs of their own
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
  # A precompiled header serves only code that is optimised alike.
  set(owner_of_headers limits)
  if(name IN_LIST modules_built_for_speed)
    target_compile_options(${name} PRIVATE $<$<CONFIG:Release>:-O2>)
    set(owner_of_headers core)
  endif()
  if(name STREQUAL owner_of_headers)
    target_precompile_headers(${name} PRIVATE
      <algorithm> <chrono> <deque> <functional> <list> <map> <memory> <mutex> <optional> <set> <span> <string> <thread>
      <variant> <vector> <fmt/format.h>)
  else()
    target_precompile_headers(${name} REUSE_FROM ${owner_of_headers})
  endif()
endfunction()

# From the bottom up. Each includes only those before it.
foreach(module core sys git policy host plan limits seccomp privsep broker jobs image backends lifecycle stdio audit approval
               gate ssh findings trace workspace quarantine covers home changes packages nesting supervisor explain service mcp cli)
  add_subdirectory(${module})
endforeach()
