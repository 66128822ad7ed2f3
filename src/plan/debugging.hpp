#pragma once

#include "plan/draft.hpp"
#include "sys/text.hpp"

namespace agentbox {

/// A debugger puts any code into a process, which --noexec and --allow-command promise against. And without
/// a pid namespace, it could keep init from ending the command's processes.
inline bool allows_debugging(const Draft& draft) {
    return draft.plan.abilities.has_namespaces && draft.policy.workspace.exec &&
           draft.policy.commands.allow.empty() && !contains(draft.policy.syscalls.deny, "ptrace");
}

}  // namespace agentbox
