#pragma once

// Which folder `agentbox sh` takes for the workspace. The current folder alone cannot decide that: an agent
// goes where the model or its last command says, and a command can put a symlink there. So an agent's project
// is the one in which it stands itself, and a caller is tied to its project until it ends or changes folder.

#include "host/host.hpp"

namespace agentbox::service {

struct Project {
    Path top;
    bool is_tied = false;  ///< by an earlier command
};

/// `written` is what --workspace says, if anything. For `is_hook`, see `find_caller`. Throws.
Project choose_project(const Host& host, const std::string& written, bool is_hook);

}  // namespace agentbox::service
