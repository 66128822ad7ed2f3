#pragma once

#include "plan/plan.hpp"

namespace agentbox {

/// From outside: maps the sandbox's one user and group into the user namespace of `init`.
void map_ids(pid_t init, const Identity& identity);

// For a root caller, whose sandbox runs as an unprivileged stand-in.

/// From outside: a tree for each mount that has `act_as`, in which that owner's files are the stand-in's.
std::vector<Fd> make_idmapped_trees(const Plan& plan);
/// From inside, for good.
void become_stand_in(const Identity& identity);

}  // namespace agentbox
