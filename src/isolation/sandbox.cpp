#include "isolation/sandbox.hpp"

#include <linux/sched.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "isolation/background_close.hpp"
#include "isolation/ids.hpp"
#include "isolation/init.hpp"
#include "isolation/network.hpp"
#include "isolation/seccomp/filters.hpp"
#include "sys/processes.hpp"
#include "sys/side_task.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

// Init makes the others itself, while we plan.
constexpr uint64_t namespaces = CLONE_NEWUSER | CLONE_NEWPID;

/// Like fork. clone3 only where it is needed, because Docker's default filter hides it.
pid_t clone_process(uint64_t flags, int cgroup) {
    if (cgroup < 0)
        return static_cast<pid_t>(syscall(SYS_clone, flags | SIGCHLD, nullptr, nullptr, nullptr, nullptr));
    clone_args request{
        .flags = flags | CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = static_cast<uint64_t>(cgroup)};
    return static_cast<pid_t>(syscall(SYS_clone3, &request, sizeof request));
}

/// Without a pid namespace, a killed init leaves its tree to us. We may have other children, from before
/// our exec; the sandbox's are those under more seccomp filters than we are. A zombie shows none.
void kill_orphans() {
    const auto filters_of = [](pid_t pid) {
        return keyed_number(read_process_file(pid, "status"), "Seccomp_filters:");
    };
    const auto own_filters = filters_of(getpid());
    for (bool found = true; std::exchange(found, false);) {
        for (const pid_t child : children_of_thread(getpid(), getpid())) {
            const bool is_sandboxed = filters_of(child) > own_filters;
            if (is_sandboxed) kill(child, SIGKILL);
            found |= waitpid(child, nullptr, __WALL | (is_sandboxed ? 0 : WNOHANG)) == child;
        }
    }
}

bool is_nearly_empty(const Fd& scratch) {
    constexpr uint64_t little = uint64_t{1} << 20;
    struct statvfs status {};
    return fstatvfs(scratch.get(), &status) == 0 && status.f_blocks > 0 &&
           (status.f_blocks - status.f_bfree) * status.f_frsize < little;
}

/// If init is gone, its own report says why. After any other failure it would wait for ever.
void tell(const Channel& init, const protocol::Message& message, const std::vector<int>& descriptors = {}) {
    if (!init.send(message, descriptors) && errno != EPIPE && errno != ECONNRESET)
        throw SystemError("reach the sandbox's init", errno);
}

}  // namespace

Sandbox::Sandbox(Isolation isolation, int cgroup) : has_namespaces_(isolation != Isolation::process) {
    if (!has_namespaces_) check(prctl(PR_SET_CHILD_SUBREAPER, 1), "adopt orphans");
    if (has_namespaces_) mount_watch_.emplace();
    auto [ours, theirs] = make_socket_pair();
    init_ = check(clone_process(has_namespaces_ ? namespaces : 0, cgroup),
                  has_namespaces_ ? "create the namespaces" : "start init");
    if (init_ == 0) run_init(std::move(theirs), has_namespaces_);
    send_to_another_cpu(init_);
    channel_.emplace(std::move(ours), largest_report);
}

bool Sandbox::has_outdated_mounts() {
    auto watch = std::exchange(mount_watch_, std::nullopt);
    return watch && watch->has_seen_change();
}

void Sandbox::build(const Plan& plan) {
    check_syscall_names(plan.seccomp.adjustments);
    for (const Path& folder : plan.own_folders) make_private_directories(folder);
    host_scratch_ = plan.host_scratch;
    listeners_ = plan.listeners.size();
    auto [ours, theirs] = plan.needs_socket_source ? make_socket_pair() : std::pair<Fd, Fd>();
    if (ours) handles_.socket_source = std::make_shared<RemoteSocketSource>(std::move(ours));
    std::vector<int> descriptors;
    if (theirs) descriptors.push_back(theirs.get());
    if (plan.has_guest()) {
        handles_.guest_usage =
            Fd(check(memfd_create("guest-usage", MFD_CLOEXEC), "make a file for the guest's usage"));
        descriptors.push_back(handles_.guest_usage.get());
    }
    tell(*channel_, protocol::Build{plan}, descriptors);
    try {
        assist_set_up(plan);
    } catch (const SystemError& error) {
        // If init has failed already, its own report is the cause, and is waiting to be heard.
        pollfd report{channel_->descriptor(), POLLIN, 0};
        if (poll(&report, 1, 0) > 0) return;
        // No privilege, or a filesystem without idmapped mounts. Any other failure must not weaken the
        // sandbox.
        const bool is_unavailable = error.code == EPERM || error.code == EINVAL || error.code == EACCES;
        if (plan.identity.is_stand_in && is_unavailable) throw NoStandIn(error.what());
        throw;
    }
}

/// Our part of the set-up, while init does its own. It waits for us before it needs any of this.
void Sandbox::assist_set_up(const Plan& plan) {
    if (has_namespaces_) map_ids(init_, plan.identity);
    // If the machine runs out of memory, the sandbox should go first.
    if (!sets_own_oom_score(plan))
        try_write_file(AT_FDCWD, fmt::format("/proc/{}/oom_score_adj", init_), "1000");
    tell(*channel_, protocol::Proceed{});
    if (!has_namespaces_) return;
    const std::vector<Fd> trees = make_idmapped_trees(plan);
    std::vector<int> descriptors;
    descriptors.reserve(trees.size());
    for (const Fd& tree : trees) descriptors.push_back(tree.get());
    tell(*channel_, protocol::Proceed{}, descriptors);
}

Sandbox::~Sandbox() {
    // Memory that is worth having back is freed before we return.
    const BackgroundClose mounts(is_nearly_empty(handles_.scratch) ? std::move(handles_.mount_namespace)
                                                                   : Fd());
    handles_ = {};
    overlay_tops_.clear();
    kill_and_wait();
}

void Sandbox::kill_and_wait() {
    if (std::exchange(is_reaped_, true)) return;
    hang_up();
    // The kernel empties a pid namespace when its first process dies. Without one, init must live to do it.
    if (has_namespaces_) kill(init_, SIGKILL);
    kill(init_, SIGCONT);
    retry_on_eintr([&] { return waitpid(init_, nullptr, 0); });
    if (!host_scratch_) return;
    // Init does these itself, unless it was killed.
    kill_orphans();
    remove_tree(AT_FDCWD, host_scratch_->str());
}

void Sandbox::leave_to_exit() const {
    if (!is_reaped_) send_to_another_cpu(init_);
}

void Sandbox::drop_unused_names() const {
    // Even a reconfiguration that changes nothing does this. We may, as the user namespace's owner.
    for (const Fd& context : handles_.overlays)
        check(fsconfig(context.get(), FSCONFIG_CMD_RECONFIGURE, nullptr, nullptr, 0), "refresh an overlay");
}

void Sandbox::hang_up() {
    shutdown(channel_->descriptor(), SHUT_WR);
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
            case Role::home: handles_.home = std::move(descriptor); break;
            case Role::ipc_table: handles_.ipc_tables.push_back(std::move(descriptor)); break;
            case Role::overlay:  // its context, then its top
                (handles_.overlays.size() == overlay_tops_.size() ? handles_.overlays : overlay_tops_)
                    .push_back(std::move(descriptor));
                break;
            case Role::listener: handles_.listeners.push_back(std::move(descriptor)); break;
        }
    }
    if (handles_.listeners.size() != listeners_) fail("the sandbox's init sent the wrong listeners");
}

}  // namespace agentbox
