find_package(fmt REQUIRED)
find_package(Boost 1.81 REQUIRED)
include_directories(${CMAKE_CURRENT_SOURCE_DIR})

# One library a folder. Its arguments are the layers below it and the libraries that it needs.
function(agentbox_module name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
  if(NOT name STREQUAL "sys")
    target_precompile_headers(${name} REUSE_FROM sys)
  endif()
endfunction()

foreach(module sys policy host plan isolation limits gate workspace audit image supervisor explain service cli)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${module}/CMakeLists.txt)
    add_subdirectory(${module})
  endif()
endforeach()
