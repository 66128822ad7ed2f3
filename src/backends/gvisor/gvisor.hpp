#pragma once

#include "plan/draft.hpp"

namespace agentbox {

/// Where init may list libraries to preload. It lies in gVisor's own memory.
constexpr const char* gvisor_preload_list = "/dev/.preload";

void plan_gvisor(Draft& draft);
/// `followed_overlays` are the places inside that show an overlay which has to follow the host.
[[noreturn]] void run_gvisor_init(std::vector<std::string> followed_overlays);

}  // namespace agentbox
