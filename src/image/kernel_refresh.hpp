#pragma once

#include "image/kernel_prepare.hpp"

namespace agentbox::kernel {

/// What to prepare in place of `kernel`, if the host has a later one of the same origin. It lacks the folder.
std::optional<Request> find_successor(const Host& host, const Prepared& kernel);

struct Refreshed {
    Prepared kernel;
    std::string shortfall;  ///< why it is not the host's latest; empty if it is
};

/// For a run: prepares the successor of the user's or the system's kernel, if there is one. It looks only
/// when the host's packages have changed, and an hour after a failure.
Refreshed refresh(const Host& host, const Prepared& kernel);

}  // namespace agentbox::kernel
