#pragma once

#include "plan/plan.hpp"

namespace agentbox::seccomp {

/// The filters that hold a process to `plan`. Throws if a name in it is no system call.
Filters make_filters(const SeccompPlan& plan);
Filter socket_proxy_filter();

/// Under --trace, whether a refusal by syscalls.deny is left to the supervisor. It cannot be for the calls
/// that init makes between loading the filters and handing over their listener.
bool is_denial_reported(std::string_view call);

}  // namespace agentbox::seccomp
