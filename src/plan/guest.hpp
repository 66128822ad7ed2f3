#pragma once

#include <string>
#include <vector>

#include "sys/path.hpp"

namespace agentbox {

/// The program that gives the command another kernel: runsc or QEMU.
struct GuestPlan {
    std::vector<std::string> launcher;  ///< its command line

    void fields(auto& visit) { visit(launcher); }
};

}  // namespace agentbox
