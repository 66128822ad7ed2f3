// The guards: filters that look at the arguments of calls that the allowlist lets through.

#include "core/seccomp/rules.hpp"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/ptrace.h>
#include <sys/resource.h>

#include <csignal>

namespace agentbox::seccomp {
namespace {

using Rules = std::vector<Rule>;

constexpr uint32_t refuse = SCMP_ACT_ERRNO(EPERM);
constexpr uint32_t absent = SCMP_ACT_ERRNO(ENOSYS);
constexpr uint32_t unsupported = SCMP_ACT_ERRNO(EOPNOTSUPP);
constexpr uint32_t ask = SCMP_ACT_NOTIFY;

/// Compares the low 32 bits, as the kernel does; a full comparison could be dodged by setting high ones.
scmp_arg_cmp is(unsigned argument, uint32_t value, uint32_t mask = UINT32_MAX) {
    return {argument, SCMP_CMP_MASKED_EQ, mask, value};
}
scmp_arg_cmp has(unsigned argument, uint32_t bits) {
    return is(argument, bits, bits);
}
// With these two, stray high bits only make a rule match.
scmp_arg_cmp is_not(unsigned argument, uint32_t value) {
    return {argument, SCMP_CMP_NE, value, 0};
}
scmp_arg_cmp above(unsigned argument, uint32_t value) {
    return {argument, SCMP_CMP_GT, value, 0};
}

constexpr uint32_t socket_type_mask = 0xf;
constexpr uint32_t old_set_options = 21;  // x86 has a second number for PTRACE_SETOPTIONS
constexpr uint32_t temporary_file = O_TMPFILE & ~O_DIRECTORY;

Rules arguments() {
    Rules rules;
    for (const uint32_t flag : {CLONE_NEWUSER, CLONE_NEWNS, CLONE_NEWNET, CLONE_NEWPID, CLONE_NEWIPC,
                                CLONE_NEWUTS, CLONE_NEWCGROUP}) {
        rules.push_back({"clone", refuse, {has(0, flag)}});
    }
    // Typing into a terminal, and swapping in a line discipline, which loads little-used kernel code.
    for (const uint32_t request : {TIOCSTI, TIOCLINUX, TIOCSETD})
        rules.push_back({"ioctl", refuse, {is(1, request)}});

    // Unix, IP and route netlink stay. The rest is packet, vsock, and protocols that few have audited.
    rules.push_back({"socketpair", refuse, {is_not(0, AF_UNIX)}});
    rules.push_back({"socket", refuse, {above(0, AF_NETLINK)}});
    // All below netlink but 1, 2 and 10, in as few comparisons as possible: 0 and 8, 3 and 11, 9, 4-7 and
    // 12-15.
    static_assert(AF_UNIX == 1 && AF_INET == 2 && AF_INET6 == 10 && AF_NETLINK == 16);
    for (const scmp_arg_cmp& family : {is(0, 0, ~8U), is(0, 3, ~8U), is(0, 9), has(0, 4)}) {
        rules.push_back({"socket", refuse, {family}});
    }
    rules.push_back({"socket", refuse, {is(0, AF_NETLINK), is_not(2, NETLINK_ROUTE)}});
    const scmp_arg_cmp either_ip = is(0, AF_INET, ~8U);
    for (const uint32_t type : {SOCK_RAW, SOCK_SEQPACKET, SOCK_DCCP, SOCK_PACKET}) {
        rules.push_back({"socket", refuse, {either_ip, is(1, type, socket_type_mask)}});
    }
    rules.push_back({"socket", refuse, {either_ip, above(2, IPPROTO_ICMPV6)}});  // SCTP, MPTCP, L2TP, SMC

    // Init shares the command's user, and must not be starved of descriptors or time.
    rules.push_back({"prlimit64 sched_setaffinity sched_setscheduler sched_setattr", refuse, {is(0, 1)}});
    rules.push_back({"setpriority", refuse, {is(1, 1)}});
    rules.push_back({"setpriority", refuse, {is(0, PRIO_USER)}});
    // It would make every readable mapping executable. All bits set only asks for the current value.
    rules.push_back({"personality", refuse, {is(0, READ_IMPLIES_EXEC, READ_IMPLIES_EXEC | 1U << 31)}});
    rules.push_back({"personality", refuse, {is(0, READ_IMPLIES_EXEC, READ_IMPLIES_EXEC | 1U << 30)}});
    return rules;
}

/// `nosuid` holds only for our mounts. On the host, such a file would run with its owner's power.
Rules no_mode_bit(uint32_t bit) {
    Rules rules{{"chmod fchmod creat mknod", refuse, {has(1, bit)}},
                {"fchmodat fchmodat2 mknodat", refuse, {has(2, bit)}},
                {"openat2", absent}};  // its mode is behind a pointer
    for (const uint32_t creating : {uint32_t{O_CREAT}, temporary_file}) {
        rules.push_back({"open", refuse, {has(1, creating), has(2, bit)}});
        rules.push_back({"openat", refuse, {has(2, creating), has(3, bit)}});
    }
    return rules;
}

/// What namespaces would confine and Landlock does not.
Rules shared_host() {
    Rules rules{
        {"socket", SCMP_ACT_ERRNO(EACCES), {is_not(0, AF_UNIX)}},
        {"shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open mq_unlink",
         refuse},
        {"setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr", unsupported},
        {"utime utimes futimesat", refuse},  // libc uses utimensat, which the supervisor answers
        {"inotify_add_watch", refuse},       // it would report file names from any host folder
        {"openat2 fchmodat2", absent},
        {"fallocate", unsupported, {has(1, FALLOC_FL_KEEP_SIZE)}},  // it passes over RLIMIT_FSIZE
        {"setpriority", refuse, {is_not(0, PRIO_PROCESS)}},
        {"ioprio_set", refuse, {is_not(0, 1)}},  // IOPRIO_WHO_PROCESS
        {"fcntl", refuse, {is(1, F_SETLEASE)}},  // a lease stalls the host's own opens
        {"fcntl", refuse, {is(1, F_NOTIFY)}},
    };
    // A descriptor open for reading is enough to change a file through these families of requests:
    // chattr, fs-verity, fscrypt, and those of ext4, XFS, btrfs and f2fs.
    constexpr uint32_t family_mask = _IOC_TYPEMASK << _IOC_TYPESHIFT;
    for (const uint32_t family : {0x66U, 0x76U, 0x58U, 0x94U, 0xf5U}) {
        rules.push_back({"ioctl", SCMP_ACT_ERRNO(ENOTTY), {is(1, family << _IOC_TYPESHIFT, family_mask)}});
    }
    return rules;
}

Rules no_unix_sockets() {
    return {{"socket", SCMP_ACT_ERRNO(EACCES)},
            // One end of a datagram pair can still send to any address. The kernel reads RAW as DGRAM.
            {"socketpair", SCMP_ACT_ERRNO(EACCES), {is(1, SOCK_DGRAM, socket_type_mask)}},
            {"socketpair", SCMP_ACT_ERRNO(EACCES), {is(1, SOCK_RAW, socket_type_mask)}}};
}

Rules no_truncate() {
    Rules rules{{"truncate", refuse}};
    // Linux truncates even when the file is opened only to read, or with neither right.
    for (const uint32_t access : {O_RDONLY, O_ACCMODE}) {
        rules.push_back({"open", refuse, {is(1, O_TRUNC | access, O_TRUNC | O_ACCMODE)}});
        rules.push_back({"openat", refuse, {is(2, O_TRUNC | access, O_TRUNC | O_ACCMODE)}});
    }
    return rules;
}

/// Ways to signal a process that do not name it in a register.
Rules no_signal_owner() {
    return {{"fcntl", refuse, {is(1, F_SETOWN)}},
            {"fcntl", refuse, {is(1, F_SETOWN_EX)}},
            {"ioctl", refuse, {is(1, FIOSETOWN)}},
            {"ioctl", refuse, {is(1, SIOCSPGRP)}},
            {"pidfd_open pidfd_send_signal", absent}};
}

Rules ask_files() {
    Rules rules{{"chmod fchmod fchmodat chown fchown lchown fchownat utimensat", ask},
                {"creat mkdir mkdirat mknod mknodat symlink symlinkat link linkat", ask}};
    for (const uint32_t creating : {uint32_t{O_CREAT}, temporary_file}) {
        rules.push_back({"open", ask, {has(1, creating)}});
        rules.push_back({"openat", ask, {has(2, creating)}});
    }
    return rules;
}

Rules tell_files() {
    return {{"open openat openat2 creat stat lstat access faccessat faccessat2 chdir truncate mkdir mkdirat "
             "rmdir unlink unlinkat rename renameat renameat2 link linkat symlink symlinkat mknod mknodat",
             ask},
            // With this flag they are libc's fstat, which names no file.
            {"newfstatat", ask, {is(3, 0, AT_EMPTY_PATH)}},
            {"statx", ask, {is(2, 0, AT_EMPTY_PATH)}}};
}

Rule no_listener(int error) {
    return {"seccomp",
            SCMP_ACT_ERRNO(error),
            {is(0, SECCOMP_SET_MODE_FILTER), has(1, SECCOMP_FILTER_FLAG_NEW_LISTENER)}};
}

}  // namespace

std::vector<Rule> guard_rules(Guard guard) {
    switch (guard) {
        case Guard::arguments: return arguments();
        case Guard::no_setuid: return no_mode_bit(S_ISUID);
        case Guard::no_setgid: return no_mode_bit(S_ISGID);
        // A memfd is on no mount, so neither noexec nor Landlock reaches it. Callers fall back to /dev/shm.
        case Guard::no_memfd: return {{"memfd_create", absent}};
        case Guard::no_debugging: return {{"ptrace process_vm_readv process_vm_writev kcmp", refuse}};
        case Guard::ask_removals: return {{"unlink unlinkat rmdir", ask}};
        case Guard::ask_renames:
            return {{"rename renameat renameat2 link linkat", ask, {{5, SCMP_CMP_NE, unasked_call, 0}}}};
        case Guard::ask_connects:
            // A datagram can go to any address, and sendmsg keeps it behind a pointer.
            return {{"connect sendmsg sendmmsg", ask},
                    {"sendto", ask, {is_not(4, 0)}},
                    // The thread's capabilities already keep the command from rescheduling it.
                    {"prlimit64", refuse, {is(0, socket_proxy_thread)}}};
        case Guard::ask_exit_tracers:
            return {{"ptrace", ask, {is(0, PTRACE_SEIZE), has(3, PTRACE_O_TRACEEXIT)}},
                    {"ptrace", ask, {is(0, PTRACE_SETOPTIONS), has(3, PTRACE_O_TRACEEXIT)}},
                    {"ptrace", refuse, {is(0, old_set_options)}}};
        // As `no_listener`, with an error that tells a nested agentbox which calls init hears.
        case Guard::ask_init_only: return {no_listener(listener_is_inits)};
        case Guard::fixed_affinity: return {{"sched_setaffinity", refuse}};
        case Guard::shared_host: return shared_host();
        case Guard::no_unix_sockets: return no_unix_sockets();
        case Guard::no_truncate: return no_truncate();
        case Guard::no_signal_owner: return no_signal_owner();
        // Were our listener closed, the command could add its own and answer in our place.
        case Guard::no_listener: return {no_listener(EBUSY)};
        case Guard::ask_forks: return {{"clone fork vfork", ask}};
        case Guard::ask_child_handler: return {{"rt_sigaction", ask, {is(0, SIGCHLD), is_not(1, 0)}}};
        case Guard::ask_files: return ask_files();
        case Guard::ask_processes:
            return {{"prlimit64 sched_setaffinity sched_setparam sched_setscheduler sched_setattr",
                     ask,
                     {is_not(0, 0)}},
                    {"setpriority ioprio_set", ask, {is_not(1, 0)}},
                    // With no new groups once the broker is gone, init can kill a moving tree by groups.
                    {"setsid setpgid", ask}};
        case Guard::ask_signals: return {{"kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo", ask}};
        // glibc's loader marks all its mappings with DENYWRITE, and any loader must map code.
        case Guard::ask_loader:
            return {{"mmap", ask, {is(3, MAP_DENYWRITE, MAP_DENYWRITE | MAP_ANONYMOUS)}},
                    {"mmap", ask, {has(2, PROT_EXEC), is(3, 0, MAP_ANONYMOUS)}}};
        case Guard::tell_programs: return {{"execve execveat", ask}};
        case Guard::tell_everything: return tell_files();
    }
    return {};
}

}  // namespace agentbox::seccomp
