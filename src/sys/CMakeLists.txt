agentbox_module(sys)
target_include_directories(sys PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_precompile_headers(sys PRIVATE
  <algorithm> <chrono> <functional> <map> <memory> <optional> <set> <string> <variant> <vector> <fmt/format.h>)
