#pragma once

#include <string>
#include <vector>

namespace agentbox::guest {

/// Started under init's name with this argument, the binary ends at once.
constexpr const char* rehearsal_argument = "rehearse";

/// Returns at once, unless this binary was started as a guest's init.
void run_if_init(int argc, char** argv);

[[noreturn]] void gvisor_main(std::vector<std::string> followed_overlays);
[[noreturn]] void microvm_main();

}  // namespace agentbox::guest
