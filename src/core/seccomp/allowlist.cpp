// Which system calls exist inside. Names that an architecture lacks are passed over.

#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cerrno>

#include "core/seccomp/rules.hpp"

namespace agentbox::seccomp {

std::vector<Rule> allowlist_rules() {
    constexpr uint32_t allow = SCMP_ACT_ALLOW;
    constexpr uint32_t refuse = SCMP_ACT_ERRNO(EPERM);
    return {
        // Descriptors
        {"read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek close close_range "
         "dup dup2 dup3 fcntl ioctl flock pipe pipe2 sendfile splice tee vmsplice copy_file_range",
         allow},
        // Files and folders
        {"open openat openat2 creat stat lstat fstat newfstatat statx statfs fstatfs access faccessat "
         "faccessat2 getdents getdents64 getcwd chdir fchdir readlink readlinkat mkdir mkdirat rmdir unlink "
         "unlinkat rename renameat renameat2 link linkat symlink symlinkat mknod mknodat truncate ftruncate "
         "fallocate fadvise64 readahead fsync fdatasync sync syncfs sync_file_range umask",
         allow},
        // Their metadata
        {"chmod fchmod fchmodat chown fchown lchown fchownat utime utimes futimesat utimensat getxattr "
         "lgetxattr fgetxattr listxattr llistxattr flistxattr setxattr lsetxattr fsetxattr removexattr "
         "lremovexattr fremovexattr",
         allow},
        // Waiting
        {"poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait "
         "epoll_pwait2 eventfd eventfd2 inotify_init inotify_init1 inotify_add_watch inotify_rm_watch futex "
         "futex_waitv io_setup io_destroy io_submit io_cancel io_getevents",
         allow},
        // Memory
        {"brk mmap munmap mremap mprotect madvise msync mincore mlock mlock2 munlock mlockall munlockall "
         "membarrier memfd_create pkey_alloc pkey_free pkey_mprotect get_mempolicy",
         allow},
        // Processes and threads. clone3 is absent: its flags are behind a pointer, and libc falls back.
        {"clone fork vfork execve execveat exit exit_group wait4 waitid getpid getppid gettid getpgid "
         "getpgrp setpgid getsid setsid set_tid_address set_robust_list rseq arch_prctl prctl personality "
         "pidfd_open restart_syscall",
         allow},
        // Signals
        {"rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait "
         "rt_sigqueueinfo rt_tgsigqueueinfo sigaltstack signalfd signalfd4 kill tkill tgkill "
         "pidfd_send_signal pause",
         allow},
        // Identity. With no capabilities, the setters can only confirm what is.
        {"getuid geteuid getgid getegid getresuid getresgid getgroups setuid setgid setreuid setregid "
         "setresuid setresgid setfsuid setfsgid setgroups capget capset",
         allow},
        // Scheduling and limits
        {"sched_yield sched_getaffinity sched_setaffinity sched_getparam sched_setparam sched_getscheduler "
         "sched_setscheduler sched_getattr sched_setattr sched_get_priority_max sched_get_priority_min "
         "sched_rr_get_interval getpriority setpriority ioprio_get ioprio_set getcpu getrlimit setrlimit "
         "prlimit64 getrusage times",
         allow},
        // Time and facts about the system
        {"time gettimeofday clock_gettime clock_getres nanosleep clock_nanosleep alarm getitimer setitimer "
         "timer_create timer_settime timer_gettime timer_getoverrun timer_delete timerfd_create "
         "timerfd_settime timerfd_gettime uname sysinfo getrandom",
         allow},
        // Sockets and IPC, which the namespaces confine
        {"socket socketpair bind listen accept accept4 connect shutdown getsockname getpeername getsockopt "
         "setsockopt sendto recvfrom sendmsg recvmsg sendmmsg recvmmsg shmget shmat shmdt shmctl semget "
         "semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open mq_unlink mq_timedsend "
         "mq_timedreceive mq_notify mq_getsetattr",
         allow},
        // Debugging. The kernel keeps it to the sandbox's own processes, and init is undumpable.
        {"ptrace process_vm_readv process_vm_writev kcmp", allow},
        // A program may confine itself further.
        {"seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self", allow},

        // Namespaces and mounts
        {"unshare setns mount umount2 pivot_root chroot open_tree move_mount fsopen fsconfig fsmount fspick "
         "mount_setattr name_to_handle_at open_by_handle_at",
         refuse},
        // Other ways to reach into a process
        {"process_madvise pidfd_getfd get_robust_list move_pages migrate_pages", refuse},
        // Large or much-exploited parts of the kernel
        {"bpf perf_event_open io_uring_setup io_uring_enter io_uring_register userfaultfd keyctl add_key "
         "request_key fanotify_init fanotify_mark modify_ldt",
         refuse},
        // The machine itself
        {"reboot kexec_load kexec_file_load init_module finit_module delete_module swapon swapoff acct "
         "quotactl quotactl_fd syslog sethostname setdomainname settimeofday clock_settime clock_adjtime "
         "adjtimex iopl ioperm vhangup lookup_dcookie uselib",
         refuse},
    };
}

/// Narrow, so that the proxy's capabilities open no more of the kernel than it uses.
std::vector<Rule> socket_proxy_rules() {
    constexpr uint32_t allow = SCMP_ACT_ALLOW;
    return {
        {"connect sendto sendmsg getsockopt pidfd_open pidfd_getfd process_vm_readv process_vm_writev "
         "openat openat2 read lseek getdents64 fstat newfstatat fcntl close close_range poll ppoll tgkill "
         "rt_sigaction rt_sigprocmask rt_sigreturn timer_create timer_settime clock_gettime capset getuid "
         "getgid gettid futex brk mmap munmap mprotect prlimit64 exit_group",
         allow},
        {"socket", allow, {{0, SCMP_CMP_EQ, AF_UNIX, 0}}},
        {"ioctl", allow, {{1, SCMP_CMP_MASKED_EQ, UINT32_MAX, SIOCPROTOPRIVATE}}},
        {"ioctl", allow, {{1, SCMP_CMP_MASKED_EQ, 0xff00, SECCOMP_IOC_MAGIC << _IOC_TYPESHIFT}}}};
}

}  // namespace agentbox::seccomp
