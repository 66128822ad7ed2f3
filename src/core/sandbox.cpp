#include "core/sandbox.hpp"

#include <poll.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include <csignal>

#include "core/ids.hpp"

namespace agentbox {

namespace {

/// If init is gone, its own report says why. After any other failure it would wait for ever.
void tell(const Channel& init, const protocol::Message& message, const std::vector<int>& descriptors = {}) {
    if (!init.send(message, descriptors) && errno != EPIPE && errno != ECONNRESET)
        throw SystemError("reach the sandbox's init", errno);
}

}  // namespace

void Sandbox::build(protocol::Build build, const std::vector<int>& backend_descriptors) {
    const protocol::Message message(std::move(build));
    const Spec& spec = std::get<protocol::Build>(message).spec;
    listeners_ = spec.listeners.size();
    Fd theirs;
    if (spec.needs_socket_source) std::tie(handles_.socket_requests, theirs) = make_socket_pair();
    std::vector<int> descriptors = backend_descriptors;
    if (theirs) descriptors.insert(descriptors.begin(), theirs.get());
    tell(channel_, message, descriptors);
    try {
        assist_set_up(spec);
    } catch (const SystemError& error) {
        // If init has failed already, its own report is the cause, and is waiting to be heard.
        pollfd report{channel_.descriptor(), POLLIN, 0};
        if (poll(&report, 1, 0) > 0) return;
        // No privilege, or a filesystem without idmapped mounts. Any other failure must not weaken the
        // sandbox.
        const bool is_unavailable = error.code == EPERM || error.code == EINVAL || error.code == EACCES;
        if (spec.identity.is_other_user && is_unavailable) throw IdMappingUnavailable(error.what());
        throw;
    }
}

/// Our part of the set-up, while init does its own. It waits for us before it needs any of this.
void Sandbox::assist_set_up(const Spec& spec) {
    if (has_namespaces_) map_ids(init_, spec.identity);
    // If the machine runs out of memory, the sandbox should go first.
    if (!spec.sets_own_oom_score)
        try_write_file(AT_FDCWD, fmt::format("/proc/{}/oom_score_adj", init_), "1000");
    tell(channel_, protocol::Proceed{});
    if (has_namespaces_) tell(channel_, protocol::Proceed{}, numbers_of(make_idmapped_trees(spec)));
}

Sandbox::~Sandbox() {
    handles_ = {};
    kill_and_wait();
}

void Sandbox::kill_and_wait() {
    if (std::exchange(is_reaped_, true)) return;
    hang_up();
    // The kernel empties a pid namespace when its first process dies. Without one, init must live to do it.
    if (has_namespaces_) kill(init_, SIGKILL);
    kill(init_, SIGCONT);
    retry_on_eintr([&] { return waitpid(init_, nullptr, 0); });
    if (clean_up) clean_up();
}

void Sandbox::drop_unused_names() const {
    // Even a reconfiguration that changes nothing does this. We may, as the user namespace's owner.
    for (const Fd& context : handles_.overlay_contexts)
        check(fsconfig(context.get(), FSCONFIG_CMD_RECONFIGURE, nullptr, nullptr, 0), "refresh an overlay");
}

void Sandbox::hang_up() const {
    shutdown(channel_.descriptor(), SHUT_WR);
}

void Sandbox::accept(const protocol::Ready& ready, std::vector<Fd> descriptors) {
    using protocol::Role;
    if (descriptors.size() != ready.roles.size())
        fail("cannot receive the sandbox's descriptors; raise 'ulimit -n'");
    for (size_t i = 0; i < descriptors.size(); ++i) {
        Fd& descriptor = descriptors[i];
        switch (ready.roles[i]) {
            case Role::workspace: handles_.workspace = std::move(descriptor); break;
            case Role::workspace_writes: handles_.workspace_writes = std::move(descriptor); break;
            case Role::scratch: handles_.scratch = std::move(descriptor); break;
            case Role::tmp: handles_.tmp = std::move(descriptor); break;
            case Role::mount_namespace: handles_.mount_namespace = std::move(descriptor); break;
            case Role::pid_namespace: handles_.pid_namespace = std::move(descriptor); break;
            case Role::home: handles_.home = std::move(descriptor); break;
            case Role::ipc_table: handles_.ipc_tables.push_back(std::move(descriptor)); break;
            case Role::overlay_context: handles_.overlay_contexts.push_back(std::move(descriptor)); break;
            case Role::overlay_top: handles_.overlay_tops.push_back(std::move(descriptor)); break;
            case Role::listener: handles_.listeners.push_back(std::move(descriptor)); break;
        }
    }
    if (handles_.listeners.size() != listeners_) fail("the sandbox's init sent the wrong listeners");
}

}  // namespace agentbox
