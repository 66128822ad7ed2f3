// Runs the very programs that get loaded through a small BPF interpreter.

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>

#include <catch2/catch.hpp>
#include <csignal>

#include "isolation/seccomp/filters.hpp"
#include "isolation/seccomp/rules.hpp"
#include "sys/error.hpp"
#include "sys/text.hpp"

using namespace agentbox;

namespace {

constexpr uint32_t allowed = SECCOMP_RET_ALLOW;
constexpr uint32_t refused = SECCOMP_RET_ERRNO | EPERM;
constexpr uint32_t absent = SECCOMP_RET_ERRNO | ENOSYS;
constexpr uint32_t asked = SECCOMP_RET_USER_NOTIF;
constexpr uint64_t high_bits = uint64_t{1} << 40;

struct Judge {
    explicit Judge(std::vector<Guard> guards, SyscallPolicy adjustments = {})
        : filters({std::move(adjustments), std::move(guards)}) {}

    uint32_t operator()(const char* name, uint64_t a = 0, uint64_t b = 0, uint64_t c = 0,
                        uint64_t d = 0) const {
        const int number = seccomp_syscall_resolve_name(name);
        REQUIRE(number >= 0);
        return evaluate(filters.main, {number, seccomp_arch_native(), 0, {a, b, c, d}});
    }

    Filters filters;
};

}  // namespace

TEST_CASE("dangerous calls are refused, unknown ones are absent, and ordinary ones pass") {
    const Judge verdict({Guard::arguments});
    for (const char* name :
         {"unshare", "setns", "mount", "open_tree", "pidfd_getfd", "process_madvise", "bpf", "keyctl",
          "io_uring_setup", "userfaultfd", "perf_event_open", "open_by_handle_at", "kexec_load"}) {
        CHECK(verdict(name) == refused);
    }
    CHECK(verdict("clone3") == absent);
    for (const char* name : {"read", "openat", "execve", "futex", "memfd_create", "landlock_restrict_self"})
        CHECK(verdict(name) == allowed);
}

TEST_CASE("the search over ranges gives each call exactly the verdict of its rule") {
    std::map<int, uint32_t> expected;
    for (const seccomp::Rule& rule : seccomp::allowlist_rules()) {
        for (const std::string_view name : split(rule.calls, ' ')) {
            expected[seccomp_syscall_resolve_name(std::string(name).c_str())] = rule.action;
        }
    }
    const seccomp::Program program = seccomp::compile_allowlist();
    for (int number = 0; number < 1024; ++number) {
        REQUIRE(evaluate(program, {number}) == (expected.contains(number) ? expected[number] : absent));
    }
    CHECK(evaluate(program, {-1}) == absent);
}

TEST_CASE("a foreign ABI ends the process") {
    const Judge verdict({Guard::arguments});
    CHECK(evaluate(verdict.filters.main, {3, AUDIT_ARCH_I386}) == SECCOMP_RET_KILL_PROCESS);
#ifdef __x86_64__
    CHECK(evaluate(verdict.filters.main, {0x40000000, AUDIT_ARCH_X86_64}) == SECCOMP_RET_KILL_PROCESS);
#endif
}

TEST_CASE("arguments are judged as the kernel reads them, whatever the high bits hold") {
    const Judge verdict({Guard::arguments});
    for (const uint64_t noise : {uint64_t{0}, high_bits}) {
        CHECK(verdict("ioctl", 0, TIOCSTI | noise) == refused);
        CHECK(verdict("ioctl", 0, TIOCLINUX | noise) == refused);
        CHECK(verdict("socket", AF_INET | noise, SOCK_RAW | SOCK_CLOEXEC | noise) == refused);
        CHECK(verdict("socket", AF_INET, SOCK_PACKET | noise) == refused);
        CHECK(verdict("socket", AF_INET6, SOCK_STREAM, IPPROTO_SCTP | noise) == refused);
        CHECK(verdict("socket", AF_NETLINK, SOCK_RAW, 12 | noise) == refused);
        CHECK(verdict("prlimit64", 1 | noise) == refused);
        for (const uint64_t flag :
             {CLONE_NEWUSER, CLONE_NEWNS, CLONE_NEWNET, CLONE_NEWPID, CLONE_NEWCGROUP}) {
            CHECK(verdict("clone", flag | SIGCHLD | noise) == refused);
        }
    }
    for (uint64_t family = 0; family < 64; ++family) {
        const bool is_kept =
            family == AF_UNIX || family == AF_INET || family == AF_INET6 || family == AF_NETLINK;
        CHECK(verdict("socket", family, SOCK_DGRAM) == (is_kept ? allowed : refused));
    }
    CHECK(verdict("ioctl", 0, TIOCGWINSZ) == allowed);
    CHECK(verdict("clone", CLONE_VM | CLONE_THREAD) == allowed);
    CHECK(verdict("personality", 0xffffffff) == allowed);
}

TEST_CASE("no call can make a setuid file") {
    const Judge verdict({Guard::no_setuid});
    CHECK(verdict("fchmod", 0, 04755) == refused);
    CHECK(verdict("fchmodat", 0, 0, 04755) == refused);
    CHECK(verdict("mknodat", 0, 0, 0104755) == refused);
    CHECK(verdict("openat", 0, 0, O_CREAT, 04755) == refused);
    CHECK(verdict("openat", 0, 0, O_TMPFILE, 04755) == refused);
    CHECK(verdict("openat2") == absent);
    CHECK(verdict("openat", 0, 0, O_DIRECTORY, 04755) == allowed);  // the mode is then a stale register
    CHECK(verdict("fchmod", 0, 02755) == allowed);
}

TEST_CASE("a refusal comes before a question, and all guards together fit in one filter") {
    std::vector<Guard> all;
    for (size_t guard = guard_count; guard-- > 0;) all.push_back(static_cast<Guard>(guard));
    CHECK(Judge(all).filters.main.size() < BPF_MAXINSNS);
    std::erase(all, Guard::tell_everything);
    const Judge verdict(all);
    CHECK(verdict("clone", CLONE_NEWUSER) == refused);
    CHECK(verdict("clone", SIGCHLD) == asked);
    CHECK(verdict("fchmod", 0, 04755) == refused);
    CHECK(verdict("fchmod", 0, 0755) == asked);
    CHECK(verdict("openat", 0, 0, O_RDONLY | O_TRUNC) == refused);
    CHECK(verdict("openat", 0, 0, O_RDONLY) == allowed);
    CHECK(verdict("prlimit64", 0) == allowed);
    CHECK(verdict("prlimit64", 9) == asked);
}

TEST_CASE("syscalls.allow widens the allowlist and no other promise") {
    const Judge verdict({Guard::arguments, Guard::no_memfd, Guard::no_debugging},
                        {{"ptrace", "socket", "memfd_create"}, {"getpid"}});
    CHECK(verdict("ptrace") == allowed);
    CHECK(verdict("process_vm_writev") == refused);
    CHECK(verdict("socket", AF_VSOCK) == allowed);
    CHECK(verdict("memfd_create") == absent);
    CHECK(verdict("bpf") == refused);
    CHECK(evaluate(verdict.filters.denials,
                   {seccomp_syscall_resolve_name("getpid"), seccomp_arch_native()}) == refused);
}

TEST_CASE("init is asked about renames and about stops at exit, and needs no supervisor for that") {
    Judge verdict({});
    verdict.filters = Filters({{}, {Guard::arguments, Guard::ask_renames}}, true);
    CHECK_FALSE(verdict.filters.notifies);
    CHECK(verdict("renameat2") == asked);
    CHECK(evaluate(verdict.filters.main, {seccomp_syscall_resolve_name("renameat2"),
                                          seccomp_arch_native(),
                                          0,
                                          {0, 0, 0, 0, 0, unasked_call}}) == allowed);
    CHECK(verdict("ptrace", PTRACE_SEIZE, 2, 0, PTRACE_O_TRACEEXEC) == allowed);
    CHECK(verdict("ptrace", PTRACE_SEIZE, 2, 0, PTRACE_O_TRACEEXIT) == asked);
    CHECK(verdict("ptrace", PTRACE_SETOPTIONS, 2, 0, PTRACE_O_TRACEEXIT | high_bits) == asked);
    CHECK(verdict("seccomp", SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER) ==
          (SECCOMP_RET_ERRNO | EALREADY));
}

TEST_CASE("under a tracer no process can trace, whatever syscalls.allow says") {
    const SeccompPlan plan{{{"ptrace"}, {}}, {Guard::arguments, Guard::no_debugging, Guard::ask_files}};
    Judge verdict(plan.guards, plan.adjustments);
    CHECK(verdict("ptrace") == allowed);
    verdict.filters.main = filter_for_tracer(verdict.filters, plan);
    CHECK(verdict("ptrace") == refused);
    CHECK(verdict("fchmod") == SECCOMP_RET_TRACE);
    CHECK(verdict("read") == allowed);
}

TEST_CASE("a traced filter allows nothing new, and the supervisor can work out each verdict") {
    const SyscallPolicy adjustments{{"kcmp"}, {"uname"}};
    const Judge plain({Guard::arguments, Guard::no_listener, Guard::ask_files}, adjustments);
    const Judge traced({Guard::arguments, Guard::no_listener, Guard::ask_files, Guard::tell_programs,
                        Guard::tell_everything},
                       adjustments);
    std::vector<int> wrong;
    for (int number = 0; number < 600; ++number) {
        for (const uint64_t value :
             {uint64_t{0}, uint64_t{AF_PACKET}, uint64_t{O_CREAT}, uint64_t{CLONE_NEWUSER}}) {
            const seccomp_data call{number, seccomp_arch_native(), 0, {value, value, value, value}};
            const uint32_t expected = evaluate(plain.filters.main, call);
            const uint32_t found = evaluate(traced.filters.main, call);
            if ((found != expected && found != asked) || evaluate(traced.filters.verdicts, call) != expected)
                wrong.push_back(number);
        }
    }
    CHECK(wrong.empty());
    CHECK(traced("bpf") == asked);
    CHECK(traced("uname") == asked);
    CHECK(traced("read") == allowed);
    CHECK(traced("newfstatat", 3, 0, 0, AT_EMPTY_PATH) == allowed);
    CHECK(evaluate(traced.filters.main, {0, AUDIT_ARCH_I386}) == SECCOMP_RET_KILL_PROCESS);
    // A second listener could answer once ours is gone, so the kernel refuses it by itself.
    CHECK(traced("seccomp", SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER) ==
          (SECCOMP_RET_ERRNO | EBUSY));
    CHECK(traced("seccomp", SECCOMP_SET_MODE_FILTER, 0) == allowed);
}
