#pragma once

#include "core/base/files.hpp"
#include "core/spec.hpp"

namespace agentbox {

/// Asks AppArmor or SELinux to label the next program that this process or a child executes.
void request_security_label(const SecurityModulePolicy& security);

/// Takes away no capability that is held, so it may come before the set-up. `confine` then has less to do.
void empty_bounding_set(bool owns_user_namespace = true);

/// Gives up capabilities and comes under Landlock and seccomp, for good. Returns the listener for the
/// filters' questions, if they have any.
Fd confine(const Spec& spec, bool owns_user_namespace = true);

/// Binds this thread and its future children. Returns the descriptor for notifications, if wanted.
Fd load_filter(const Filter& filter, bool with_listener = false);

/// The limits that belong to each process.
void apply_process_limits(const LimitPlan& limits);

}  // namespace agentbox
