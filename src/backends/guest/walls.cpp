#include "backends/guest/walls.hpp"

#include "plan/resolve.hpp"

namespace agentbox {
namespace {

constexpr std::string_view program_folders[] = {"/usr/local/bin", "/usr/bin", "/bin",
                                                "/run/current-system/sw/bin"};

/// No guards and no limits but those that the caller adds.
Plan bare_walls(const Plan& plan) {
    Plan walls{.abilities = plan.abilities, .identity = plan.identity};
    walls.landlock.abi = plan.landlock.abi;
    walls.seccomp.guards = {Guard::arguments, Guard::no_debugging};
    walls.limits.cpus = plan.limits.cpus;
    return walls;
}

PathRule rule_for(const MonitorFile& file) {
    using Kind = MonitorFile::Kind;
    if (file.kind == Kind::device) return {file.target, PathRule::Kind::device};
    const bool is_from_host = file.kind == Kind::host_file || file.kind == Kind::host_folder;
    return {
        file.target, PathRule::Kind::files, {.write = file.kind == Kind::scratch, .execute = is_from_host}};
}

}  // namespace

Plan plan_for_monitor(const Plan& plan) {
    Plan walls = bare_walls(plan);
    walls.seccomp.adjustments.allow = plan.guest.monitor_calls;
    // The monitor is what touches the host's files and CPUs, whatever its guest has become.
    for (const Guard guard : plan.seccomp.guards) {
        if (guard == Guard::no_setuid || guard == Guard::no_setgid || guard == Guard::fixed_affinity)
            walls.seccomp.guards.push_back(guard);
    }
    // A granted folder may hold a socket of the host's. Only runsc needs sockets, between its parts.
    if (!plan.guest.monitor_is_root) walls.seccomp.guards.push_back(Guard::no_unix_sockets);
    walls.limits.wanted.pids = plan.guest.monitor_threads;
    walls.limits.pids_by_rlimit = plan.guest.monitor_threads.has_value();

    walls.landlock.deny_network = true;
    for (PathRule rule : plan.landlock.rules) {
        rule.path = rule.path.rebased(Path(), Path(monitor_paths::guest_root));
        rule.access.execute = false;  // the guest's kernel reads a program like any file
        if (rule.kind == PathRule::Kind::device) rule.kind = PathRule::Kind::list;
        walls.landlock.rules.push_back(std::move(rule));
    }
    for (const MonitorFile& file : plan.guest.files) {
        // Following /proc/self/fd takes no right, and the rest of /proc tells of the host.
        if (file.kind != MonitorFile::Kind::symlink && file.kind != MonitorFile::Kind::proc)
            walls.landlock.rules.push_back(rule_for(file));
    }
    return walls;
}

Plan plan_for_bridge(const Plan& plan, const Path& terminals) {
    Plan walls = bare_walls(plan);
    // From ABI 6 on it could not signal the monitor, which is in another domain and is its to kill.
    walls.landlock.abi = std::min(walls.landlock.abi, 5);
    walls.landlock.rules = {{terminals, PathRule::Kind::device}};
    return walls;
}

Plan plan_for_guest(const Plan& plan) {
    Plan inner = plan;
    inner.landlock = {};
    inner.mounts.clear();  // they name the host's paths
    inner.guest = {.mounts = plan.guest.mounts, .allows_debugging = plan.guest.allows_debugging};
    inner.limits.cpus.clear();
    if (auto& pids = inner.limits.wanted.pids) ++*pids;  // the relay's thread
    return inner;
}

std::optional<Path> find_monitor(const FileView& files, std::string_view program) {
    for (const std::string_view folder : program_folders) {
        const Resolved found = resolve(files, (Path(folder) / program).str());
        if (found.info.kind == FileKind::file && (found.info.mode & S_IXOTH) != 0) return found.path;
    }
    return std::nullopt;
}

}  // namespace agentbox
