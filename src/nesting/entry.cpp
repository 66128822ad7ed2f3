// The way into the outer sandbox. This is all that runs with more than the command's view of the machine, and
// it reads no byte of the command's.

#include "nesting/entry.hpp"

#include <linux/nsfs.h>
#include <linux/sockios.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "core/confine.hpp"
#include "core/ids.hpp"
#include "core/mount_calls.hpp"
#include "privsep/parser.hpp"
#include "seccomp/filters.hpp"
#include "sys/text.hpp"

namespace agentbox::nesting {
namespace {

constexpr std::string_view step = "enter the outer sandbox";

/// What a supervisor and its init call beyond the allowlist. No command gets them by nesting.
constexpr std::string_view set_up_calls =
    "clone unshare setns sethostname mount umount2 pivot_root open_tree move_mount fsopen fsconfig fsmount "
    "fspick mount_setattr pidfd_getfd";

/// The pid namespace is that of our children.
void join(const Setup& setup, Fd listener, Fd mounts, Fd processes) {
    if (setup.cgroup) {
        const std::string members = (*setup.cgroup / "cgroup.procs").str();
        if (!try_write_file(AT_FDCWD, members, "0")) throw SystemError("join the cgroup", errno, members);
    }
    try_write_file(AT_FDCWD, "/proc/self/oom_score_adj", "1000");
    const Fd users(check(ioctl(mounts.get(), NS_GET_USERNS), step));
    check(setns(users.get(), CLONE_NEWUSER), step);
    if (setup.identity.is_other_user) switch_to_sandbox_user(setup.identity);
    // Landlock keeps the command from tracing us. This is a second wall.
    check(prctl(PR_SET_DUMPABLE, 0), step);
    const Fd network(check(ioctl(listener.get(), SIOCGSKNS), step));
    check(setns(network.get(), CLONE_NEWNET), step);
    check(setns(processes.get(), CLONE_NEWPID), step);
    check(setns(mounts.get(), CLONE_NEWNS), step);
}

/// Our own processes, and beside them every other entry as the outer sandbox shows it, read-only.
void mount_proc() {
    const Path place("/proc");
    const Fd outer = open_at(AT_FDCWD, place.str(), O_RDONLY | O_DIRECTORY);
    std::vector<std::pair<Path, Fd>> entries;
    for (const DirEntry& entry : list_directory(check(outer.get(), step))) {
        if (entry.kind == FileKind::symlink || parse_unsigned(entry.name)) continue;
        const Path path = place / entry.name;
        entries.emplace_back(
            path, clone_tree(open_at(outer.get(), entry.name, O_PATH).get(), MOUNT_ATTR_RDONLY, path));
    }
    const auto new_proc = [] {
        return new_filesystem("proc", {}, attributes_for({.write = true}), Step::mount_proc);
    };
    // A nested init may mount a /proc only if this namespace has one with nothing over its entries. That one
    // goes where the next mount buries it.
    attach(new_proc().get(), open_at(outer.get(), "sys", O_PATH).get(), place);
    attach(new_proc().get(), outer.get(), place);
    for (const auto& [path, tree] : entries)
        attach(tree.get(), open_at(AT_FDCWD, path.str(), O_PATH).get(), path);
}

/// Git's configuration is a symlink to a place that a nested sandbox lacks. It gets the file, read-only.
void show_diverted(const Path& path) {
    const Fd link = open_without_symlinks(AT_FDCWD, path.str(), O_PATH | O_NOFOLLOW);
    const Fd copy = open_without_symlinks(AT_FDCWD, read_link(link.get(), "").value_or(""), O_PATH);
    struct stat status {};
    if (fstat(copy.get(), &status) == 0 && S_ISREG(status.st_mode))
        attach(clone_tree(copy.get(), MOUNT_ATTR_RDONLY, path).get(), link.get(), path);
}

/// With no capability in the sandbox's user namespace, its mounts can only be copied as they are: a nested
/// init gets them locked.
void give_up_rights(const Setup& setup) {
    SeccompPlan calls{.adjustments = {.allow = setup.ceiling.syscalls.allow}};
    for (const std::string_view call : split(set_up_calls, ' ')) {
        if (!contains(calls.adjustments.allow, call)) calls.adjustments.allow.emplace_back(call);
    }
    confine({.seccomp = seccomp::make_filters(calls), .limits = setup.limits});
    apply_process_limits(setup.limits);
}

/// Returns only in the keeper: process 1 of a pid namespace within the sandbox's. Its parent leaves, so the
/// sandbox's init adopts it, and it is measured and killed with the sandbox. Gives the outer mount table.
Fd become_keeper() {
    if (const pid_t parent = check(fork(), step); parent != 0) {
        retry_on_eintr([&] { return waitpid(parent, nullptr, 0); });
        _exit(EXIT_SUCCESS);
    }
    // Before they are copied, so that no later change to them is missed.
    Fd mount_table(check(open("/proc/self/mounts", O_RDONLY | O_CLOEXEC), step));
    check(unshare(CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP), step);
    if (check(fork(), step) != 0) _exit(EXIT_SUCCESS);
    check(setsid(), step);
    prctl(PR_SET_NAME, entry_name);
    return mount_table;
}

}  // namespace

void enter(RunCommand run) {
    Link supervisor{Fd(privsep::link_descriptor)};
    auto received = supervisor.wait_and_receive();
    if (!received || received->descriptors.size() != 4) _exit(EXIT_FAILURE);
    const Setup& setup = std::get<Setup>(received->message);
    std::vector<Fd>& given = received->descriptors;
    Link client(Fd(check(accept4(given[0].get(), nullptr, nullptr, SOCK_CLOEXEC), step)));
    Link reports(std::move(given[3]));
    try {
        if (setup.refusal) throw Error(*setup.refusal);
        join(setup, std::move(given[0]), std::move(given[1]), std::move(given[2]));
        {
            const Fd mount_table = become_keeper();
            for (const Path& path : setup.diverted) show_diverted(path);
            mount_proc();
            give_up_rights(setup);
            const Fd self(check(syscall(SYS_pidfd_open, getpid(), 0), step));
            if (!reports.send(Joined{}, {self.get(), mount_table.get()})) throw SystemError(step, errno);
        }
        keep({supervisor, reports, client}, setup.ceiling, run);
    } catch (const std::exception& error) {
        client.send(Over{.refusal = error.what()});
    }
    // The connection may hold a socket that lingers when it is closed, though not at an exit.
    _exit(EXIT_FAILURE);
}

}  // namespace agentbox::nesting
