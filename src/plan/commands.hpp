#pragma once

#include <vector>

#include "core/base/path.hpp"

namespace agentbox {

struct CommandPlan {
    bool is_restricted = false;
    std::vector<Path> programs;  ///< inside; all that may be executed, if restricted
    /// The host's files behind `programs`, without their loaders, which Landlock must let run too.
    std::vector<Path> host_files;
    bool is_traced = false;

    void fields(auto& visit) { visit(is_restricted, programs, is_traced); }
};

}  // namespace agentbox
