#include "isolation/protocol.hpp"

#include "isolation/wire.hpp"

namespace agentbox::wire {

// The parts of a plan. Each is taken apart whole, so that adding a field and forgetting it here does not
// compile.

void fields_of(Mount& mount, auto& visit) {
    auto& [kind, target, source, content, access, is_folder, is_system, is_independent, make_target, optional,
           in_place, act_as, reason] = mount;
    visit(kind, target, source, content, access, is_folder, is_system, is_independent, make_target, optional,
          in_place, act_as);
}

void fields_of(PathRule& rule, auto& visit) {
    auto& [path, kind, access, optional, reason] = rule;
    visit(path, kind, access, optional);
}

void fields_of(Listener& listener, auto& visit) {
    auto& [kind, address, port] = listener;
    visit(kind, address, port);
}

void fields_of(Plan& plan, auto& visit) {
    // Init gets only what it acts on. Spawn carries the environment and the folder.
    auto& [id, isolation, identity, workspace, mounts, landlock, seccomp, security, limits, commands, guest,
           listeners, needs_socket_source, environment, start_folder, own_folders, host_scratch, writable,
           watched, guarded, records, follows_pointers, degraded, notices] = plan;
    auto& [mode, host_path, inside_path, masked, repository, hard_links] = workspace;
    auto& [abi, deny_network, rules] = landlock;
    auto& [adjustments, guards] = seccomp;
    auto& [allow, deny] = adjustments;
    auto& [apparmor_profile, selinux_label] = security;
    auto& [wanted, by_cgroup, pids_by_rlimit, cpus, inodes] = limits;
    visit(isolation, identity, mode, host_path, inside_path, mounts, abi, deny_network, rules, allow, deny,
          guards, apparmor_profile, selinux_label, wanted, by_cgroup, pids_by_rlimit, cpus, inodes, commands,
          guest, listeners, host_scratch, hard_links);
}

}  // namespace agentbox::wire

namespace agentbox::protocol {

JobId job_of(const Message& message) {
    return std::visit(
        [](const auto& body) {
            if constexpr (requires { body.job; }) return body.job;
            return sole_job;
        },
        message);
}

std::string encode(const Message& message) {
    wire::Writer writer;
    writer.put(message);
    return std::move(writer.bytes);
}

Message decode(std::string_view bytes) {
    wire::Reader reader{bytes, "the sandbox's init"};
    Message message(std::in_place_type<Proceed>);
    reader.take(message);
    reader.require(reader.bytes.empty());
    return message;
}

}  // namespace agentbox::protocol
