#pragma once

// How a Result crosses the control socket. Each part is taken apart whole, so that adding a field and
// forgetting it here does not compile.

#include "core/wire.hpp"
#include "lifecycle/result.hpp"

namespace agentbox::wire {

void fields_of(Layers& layers, auto& visit) {
    auto& [namespaces, landlock, seccomp, cgroup] = layers;
    visit(namespaces, landlock, seccomp, cgroup);
}

void fields_of(Denial& denial, auto& visit) {
    auto& [kind, target, count, hint] = denial;
    visit(kind, target, count, hint);
}

void fields_of(ChangedPath& changed, auto& visit) {
    auto& [path, change] = changed;
    visit(path, change);
}

void fields_of(Finding& finding, auto& visit) {
    auto& [kind, detail] = finding;
    visit(kind, detail);
}

void fields_of(Connection& connection, auto& visit) {
    auto& [target, count, bytes_sent, bytes_received] = connection;
    visit(target, count, bytes_sent, bytes_received);
}

void fields_of(CredentialUse& use, auto& visit) {
    auto& [name, target, count] = use;
    visit(name, target, count);
}

void fields_of(Approval& approval, auto& visit) {
    auto& [kind, subject, answer, by] = approval;
    visit(kind, subject, answer, by);
}

void fields_of(Execution& execution, auto& visit) {
    auto& [path, arguments, count] = execution;
    visit(path, arguments, count);
}

void fields_of(FileAccess& file, auto& visit) {
    auto& [path, access, count] = file;
    visit(path, access, count);
}

template <typename Entry>
void fields_of(CappedList<Entry>& list, auto& visit) {
    visit(list.entries, list.omitted);
}

/// Captured output is the client's own, and stays there.
void fields_of(Result& result, auto& visit) {
    auto& [id, profile, isolation, workspace_mode, is_reported, reason, exit_code, signal, error,
           captured_stdout, captured_stderr, truncated, was_cancelled, usage, layers, degraded,
           limits_reached, denials, gate_failures, changes, discarded, findings, connections, credentials,
           approvals, programs, files] = result;
    visit(id, profile, isolation, workspace_mode, is_reported, reason, exit_code, signal, error, truncated,
          was_cancelled, usage, layers, degraded, limits_reached, denials, gate_failures, changes, discarded,
          findings, connections, credentials, approvals, programs, files);
}

}  // namespace agentbox::wire
