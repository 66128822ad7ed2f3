#pragma once

#include "core/base/files.hpp"
#include "core/spec.hpp"

namespace agentbox {

/// From outside: maps the sandbox's one user and group into the user namespace of `init`.
void map_ids(pid_t init, const Identity& identity);

// When root runs agentbox, the sandbox runs as an unprivileged user.

/// From outside: a tree for each mount that has `act_as`, in which that owner's files are that user's.
std::vector<Fd> make_idmapped_trees(const Spec& spec);
/// From inside, for good.
void switch_to_sandbox_user(const Identity& identity);

}  // namespace agentbox
