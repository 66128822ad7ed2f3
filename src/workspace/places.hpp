#pragma once

// What the plan and the host say about the two ends of a change.

#include "plan/plan.hpp"
#include "workspace/records.hpp"
#include "workspace/review.hpp"

namespace agentbox {

/// What masks, other mounts and our own sockets cover below `top`, a folder inside. The command saw something
/// else there.
Excluded covered_below(const Plan& plan, const Path& top);
/// The same for the workspace.
Excluded covered_in_workspace(const Plan& plan);

/// Whether the command could have made or changed the host's `path`. A project's files are as untrusted.
bool is_in_reach(const Path& path, const Plan& plan);

/// What is known about `folder` on the host, which `tree` reads.
Destination describe_destination(const Tree* tree, const Path& folder, const WorkspacePlan& workspace,
                                 const Policy& policy, const Host& host);

/// Adds what the host executes in repositories below the destination, as far as `changes` reach into them.
void add_nested_repositories(Destination& destination, const Changes& changes, const Host& host);

/// By default there is room for all that fitted in the sandbox. A `max_total` that was set bounds `max_size`.
ChangesPolicy limits_of_one_run(ChangesPolicy wanted, const Policy& policy);

/// What is known of a run before its changes are.
RunSummary describe_run(const std::string& id, const Plan& plan, const Policy& policy, const Host& host);

}  // namespace agentbox
