#pragma once

#include <functional>

#include "isolation/call_tracer.hpp"
#include "isolation/channel.hpp"
#include "isolation/seccomp/filters.hpp"

namespace agentbox {

/// Asks AppArmor or SELinux to label the next program that this process or a child executes.
void request_security_label(const SecurityModulePolicy& security);

/// Gives up capabilities and comes under Landlock and seccomp, for good. `extra_rules` are for paths
/// that exist only once the process does. Returns the listener for an InitBroker, if the filters ask init.
Fd confine(const Plan& plan, const Filters& filters, const Channel& supervisor,
           const std::vector<PathRule>& extra_rules = {}, const CallTracer* tracer = nullptr);
/// The same after `last_step`, which still has every right. Loading a filter is slow, so where it can, this
/// thread does that meanwhile, and the step runs on another that is gone when this returns.
Fd confine_after(const std::function<void()>& last_step, const Plan& plan, const Filters& filters,
                 const Channel& supervisor);

/// The threads in this pid namespace, other than our own.
uint64_t count_other_threads();
/// The limits that belong to each process.
void apply_process_limits(const Plan& plan);

}  // namespace agentbox
