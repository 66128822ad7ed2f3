#pragma once

#include "core/spec.hpp"
#include "core/wire.hpp"

namespace agentbox::wire {

// The parts of a spec. Each is taken apart whole, so that adding a field and forgetting it here does not
// compile.

void fields_of(Mount& mount, auto& visit) {
    auto& [kind, target, source, content, access, is_folder, is_system, make_target, optional, in_place,
           act_as, reason] = mount;
    visit(kind, target, source, content, access, is_folder, is_system, make_target, optional, in_place,
          act_as, reason);
}

void fields_of(PathRule& rule, auto& visit) {
    auto& [path, kind, access, optional, reason] = rule;
    visit(path, kind, access, optional);
}

void fields_of(Listener& listener, auto& visit) {
    auto& [kind, address, port] = listener;
    visit(kind, address, port);
}

void fields_of(Spec& spec, auto& visit) {
    auto& [identity, mounts, workspace, hard_links, listeners, landlock, seccomp, security, limits,
           needs_socket_source, sets_own_oom_score] = spec;
    auto& [abi, deny_network, rules] = landlock;
    auto& [questions, walls, denials, asks_supervisor, asks_init] = seccomp;
    auto& [apparmor_profile, selinux_label] = security;
    auto& [wanted, by_cgroup, pids_by_rlimit, cpus, inodes] = limits;
    visit(identity, mounts, workspace, hard_links, listeners, abi, deny_network, rules, questions, walls,
          denials, asks_supervisor, asks_init, apparmor_profile, selinux_label, wanted, by_cgroup,
          pids_by_rlimit, cpus, inodes, needs_socket_source, sets_own_oom_score);
}

}  // namespace agentbox::wire
