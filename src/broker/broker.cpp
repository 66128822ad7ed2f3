#include "broker/broker.hpp"

#include <sys/mman.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include <csignal>

#include "broker/metadata_calls.hpp"
#include "broker/overlay_calls.hpp"
#include "broker/socket_call.hpp"
#include "sys/processes.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

/// noexec stops only a library's code. One made of data alone would still have the loader call functions
/// of its choice. A second thread could swap the descriptor, but whoever has one runs code already.
bool loads_library_from_noexec(const seccomp_notif& call) {
    const std::string file = fmt::format("/proc/{}/fd/{}", call.pid, static_cast<int>(call.data.args[4]));
    struct statvfs mount {};
    return (call.data.args[3] & MAP_DENYWRITE) != 0 && statvfs(file.c_str(), &mount) == 0 &&
           (mount.f_flag & ST_NOEXEC) != 0;
}

CallVerdict prepare_rename(const seccomp_notif& call) {
    RenameNeeds needs = needs_of_rename(call);
    try {
        for (FolderRebuild& rebuild : needs.rebuilds) {
            while (!rebuild.is_done()) rebuild.step();
        }
    } catch (const SystemError& error) {
        if (error.code == ENOSPC) needs.verdict = ENOSPC;
    }
    for (FolderRebuild& rebuild : needs.rebuilds) rebuild.restore_modes();
    return needs.verdict;
}

bool is_for_init(const seccomp_notif& call) {
    return is_rename(call.data.nr) || is_link(call.data.nr) || is_socket_call(call.data.nr) ||
           call.data.nr == SYS_ptrace;
}

/// A thread's id in init's pid namespace. In one of its own making it could be 1, and pass for init.
std::optional<uint64_t> id_inside(pid_t thread) {
    const std::string status = read_process_file(thread, "status");
    for (const std::string_view line : split(status, '\n')) {
        if (!line.starts_with("NSpid:")) continue;
        const auto ids = split(line, '\t');  // the key, the id in our namespace, and those below
        return ids.size() > 2 ? parse_unsigned(ids[2]) : std::nullopt;
    }
    return std::nullopt;
}

}  // namespace

Broker::Broker(Fd listener, Fd to_init, const Plan& plan, pid_t init, Quotas quotas, CallObserver observe,
               std::optional<Removals> removals)
    : listener_(std::move(listener)),
      to_init_(std::move(to_init)),
      init_(init),
      shares_files_(!plan.abilities.has_namespaces),
      quotas_(std::move(quotas)),
      programs_(plan.commands),
      writable_(plan.writable),
      removals_(removals) {
    if (contains(plan.seccomp.guards, Guard::tell_programs))
        reporter_.emplace(plan, init, std::move(observe));
    for (const Mount& mount : plan.mounts) {
        if (mount.kind == MountKind::scratch) writable_.push_back(mount.target);
    }
}

void Broker::watch(Poller& poller) {
    poller.on_readable(listener_.descriptor(), [this] { answer(); });
    poller.on_readable(to_init_.descriptor(), [this] { hear_init(); });
    if (!backlog_.empty()) poller.on_writable(to_init_.descriptor(), [this] { flush(); });
}

void Broker::answer() {
    const auto call = listener_.receive();
    if (!call) return;
    const uint32_t fate = reporter_ ? reporter_->fate_of(*call) : SECCOMP_RET_USER_NOTIF;
    const bool is_with_init = fate == SECCOMP_RET_USER_NOTIF && is_for_init(*call) && ask_init(*call);
    const Verdict verdict = is_with_init || fate == SECCOMP_RET_ALLOW ? Verdict()
                            : fate == SECCOMP_RET_USER_NOTIF          ? decide(*call)
                                                             : seccomp::error_of(fate).value_or(EPERM);
    // What init does to prepare a rename is not the command's doing.
    if (reporter_ && static_cast<pid_t>(call->pid) != init_) reporter_->report(*call, fate, verdict);
    if (!is_with_init) listener_.respond(call->id, verdict);
}

bool Broker::ask_init(seccomp_notif call) {
    constexpr size_t longest_backlog = 1 << 16;
    if (to_init_.descriptor() < 0 || backlog_.size() >= longest_backlog) return false;
    const auto thread = id_inside(static_cast<pid_t>(call.pid));
    if (!thread) return false;
    call.pid = static_cast<uint32_t>(*thread);
    with_init_.insert(call.id);
    backlog_.push_back(call);
    flush();
    return true;
}

void Broker::flush() {
    while (!backlog_.empty() && to_init_.send(backlog_.front())) backlog_.pop_front();
}

void Broker::hear_init() {
    const auto response = to_init_.receive();
    if (response && with_init_.erase(response->id) == 1)
        listener_.respond(response->id, response->verdict, response->result);
}

Broker::Verdict Broker::decide(const seccomp_notif& call) const {
    const auto thread = static_cast<pid_t>(call.pid);
    const auto first = static_cast<pid_t>(call.data.args[0]);
    const auto second = static_cast<pid_t>(call.data.args[1]);
    if (changes_metadata(call.data.nr)) {
        const Fd memory = open_memory(call, O_RDONLY);
        return memory ? change_metadata(call.data, thread, memory.get(), writable_) : EPERM;
    }
    // Either we are nested on an outer overlay, or init has no room for it. It needs no permission.
    if (is_rename(call.data.nr)) return shares_files_ ? prepare_rename(call) : Verdict();
    if (is_removal(call.data.nr)) return removals_ ? removals_->carry_out(call) : Verdict();
    switch (call.data.nr) {
#ifdef SYS_fork
        case SYS_fork:
        case SYS_vfork:
#endif
        case SYS_clone: return quotas_.may_fork(thread) ? Verdict() : EAGAIN;
        // Landlock must let the dynamic loader run, and that would run any file. But where it is the
        // process's program, rather than its helper, it gets to map nothing.
        case SYS_mmap:
            if (!programs_.holds(fmt::format("/proc/{}/exe", thread))) return EACCES;
            return loads_library_from_noexec(call) ? EACCES : Verdict();
        case SYS_rt_sigaction: make_handler_restart(call); return {};
#ifdef SYS_open
        case SYS_open:
        case SYS_creat:
        case SYS_mkdir:
        case SYS_mknod:
        case SYS_symlink:
        case SYS_link:
#endif
        case SYS_openat:
        case SYS_mkdirat:
        case SYS_mknodat:
        case SYS_symlinkat:
        case SYS_linkat: return quotas_.may_create_file() ? Verdict() : ENOSPC;  // Landlock judges the path
        case SYS_kill:
            if (first == 0) return {};  // its own group, which setpgid keeps apart from init's
            return first > 0 ? aimed_at(first) : aimed_at_group(first == INT32_MIN ? 1 : -first);
        case SYS_setsid: return {};
        case SYS_setpgid: return second == init_ ? EPERM : Verdict();
        case SYS_setpriority:
        case SYS_ioprio_set: return aimed_at(second);
        case SYS_tkill:
        case SYS_tgkill:
        case SYS_rt_sigqueueinfo:
        case SYS_rt_tgsigqueueinfo:
        case SYS_prlimit64:
        case SYS_sched_setaffinity:
        case SYS_sched_setparam:
        case SYS_sched_setscheduler:
        case SYS_sched_setattr: return aimed_at(first);
        default: return EPERM;
    }
}

Broker::Verdict Broker::aimed_at(pid_t target) const {
    auto stat = stat_of(target);
    if (!stat) return ESRCH;
    while (stat && stat->parent != init_) stat = stat_of(stat->parent);
    return stat ? Verdict() : EPERM;
}

Broker::Verdict Broker::aimed_at_group(pid_t group) const {
    // A group lies within one session, and the sandbox shares none with the host.
    const bool is_inside = group != 1 && any_of(descendants_of(init_), [&](const ProcessEntry& process) {
                               const auto stat = stat_of(process.pid);
                               return stat && stat->group == group;
                           });
    if (is_inside) return {};
    return group != 1 && kill(-group, 0) < 0 && errno == ESRCH ? ESRCH : EPERM;
}

Fd Broker::open_memory(const seccomp_notif& call, int flags) const {
    Fd memory = open_at(AT_FDCWD, fmt::format("/proc/{}/mem", call.pid), flags);
    return listener_.is_waiting(call.id) ? std::move(memory) : Fd();
}

/// A signal that comes before we have taken a call makes it fail with EINTR, unless the handler has
/// SA_RESTART. Shells do not expect that of fork, and a pipeline's first SIGCHLD comes at just that moment.
/// So we add the flag to libc's copy of the request. No boundary depends on this.
void Broker::make_handler_restart(const seccomp_notif& call) const {
    const Fd memory = open_memory(call, O_RDWR);
    const auto address =
        static_cast<off_t>(call.data.args[1] + sizeof(void*));  // the flags follow the handler
    unsigned long flags = 0;
    if (pread(memory.get(), &flags, sizeof flags, address) != sizeof flags || (flags & SA_RESTART) != 0)
        return;
    flags |= SA_RESTART;
    std::ignore = pwrite(memory.get(), &flags, sizeof flags, address);
}

}  // namespace agentbox
