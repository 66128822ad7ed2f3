# A sanitized build of all of agentbox would take minutes, and most of it is neither fuzzed nor unit-tested.
# So of the upper layers it compiles only the sources whose headers the tests reach.

set(whole_modules "core|sys|git|policy|host|plan|seccomp|privsep|broker|jobs|image|backends")
file(GLOB pending unit/*.?pp fuzz/*.?pp)
set(reached "")
while(pending)
  list(POP_FRONT pending file)
  if(file IN_LIST reached OR NOT EXISTS ${file})
    continue()
  endif()
  list(APPEND reached ${file})
  file(STRINGS ${file} includes REGEX "^#include \"[a-z]+/")
  foreach(line ${includes})
    string(REGEX REPLACE "^#include \"(.*)\\.hpp\".*" "${PROJECT_SOURCE_DIR}/src/\\1" stem "${line}")
    list(APPEND pending ${stem}.hpp ${stem}.cpp)
  endforeach()
endwhile()
list(FILTER reached INCLUDE REGEX "^${PROJECT_SOURCE_DIR}/src/.*\\.cpp$")
list(FILTER reached EXCLUDE REGEX "^${PROJECT_SOURCE_DIR}/src/(${whole_modules})/")

add_library(upper_layers STATIC ${reached})
target_precompile_headers(upper_layers REUSE_FROM core)
target_link_libraries(upper_layers PUBLIC backends $<FILTER:$<TARGET_PROPERTY:gate,LINK_LIBRARIES>,INCLUDE,\.a$>)
# What those sources call in the rest is then dropped with its callers.
target_link_options(upper_layers INTERFACE LINKER:--gc-sections)
set(tested_modules upper_layers)
