#pragma once

#include "isolation/channel.hpp"
#include "isolation/seccomp/filters.hpp"

namespace agentbox {

/// Asks AppArmor or SELinux to label the next program that this process or a child executes.
void request_security_label(const SecurityModulePolicy& security);

/// Gives up capabilities and comes under Landlock and seccomp, for good. `extra_rules` are for paths
/// that exist only once the process does.
void confine(const Plan& plan, const Filters& filters, const Channel& supervisor,
             const std::vector<PathRule>& extra_rules = {});

/// The limits that belong to each process.
void apply_process_limits(const Plan& plan);

}  // namespace agentbox
