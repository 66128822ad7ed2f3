// Runs the very programs that get loaded through a small BPF interpreter.

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/ptrace.h>

#include <catch2/catch.hpp>
#include <csignal>
#include <cstring>
#include <random>

#include "core/base/error.hpp"
#include "seccomp/filters.hpp"
#include "seccomp/rulebook.hpp"
#include "sys/text.hpp"

using namespace agentbox;

namespace {

constexpr uint32_t allowed = SECCOMP_RET_ALLOW;
constexpr uint32_t refused = SECCOMP_RET_ERRNO | EPERM;
constexpr uint32_t absent = SECCOMP_RET_ERRNO | ENOSYS;
constexpr uint32_t asked = SECCOMP_RET_USER_NOTIF;
constexpr uint64_t high_bits = uint64_t{1} << 40;

uint32_t evaluate(const Filter& filter, const seccomp_data& call) {
    uint32_t accumulator = 0;
    for (size_t at = 0; at < filter.size(); ++at) {
        const sock_filter& step = filter[at];
        const auto jump_if = [&](bool condition) { at += condition ? step.jt : step.jf; };
        switch (step.code) {
            case BPF_LD | BPF_W | BPF_ABS:
                std::memcpy(&accumulator, reinterpret_cast<const char*>(&call) + step.k, sizeof accumulator);
                break;
            case BPF_ALU | BPF_AND: accumulator &= step.k; break;
            case BPF_JMP: at += step.k; break;
            case BPF_JMP | BPF_JEQ: jump_if(accumulator == step.k); break;
            case BPF_JMP | BPF_JGT: jump_if(accumulator > step.k); break;
            case BPF_JMP | BPF_JGE: jump_if(accumulator >= step.k); break;
            case BPF_RET: return step.k;
            default: fail("the filter holds the unknown instruction {}", step.code);
        }
    }
    fail("the filter ends without a verdict");
}

std::vector<Filter> in_order_of_loading(const Filters& filters) {
    std::vector<Filter> all = filters.walls;
    if (!filters.questions.empty()) all.insert(all.begin(), filters.questions);
    return all;
}

/// As the kernel combines them: the strictest action wins, and among equals the one loaded last.
uint32_t evaluate(const std::vector<Filter>& stack, const seccomp_data& call) {
    const auto action = [](uint32_t verdict) {
        return static_cast<int32_t>(verdict & SECCOMP_RET_ACTION_FULL);
    };
    uint32_t result = allowed;
    for (const Filter& filter : stack) {
        if (const uint32_t verdict = evaluate(filter, call); action(verdict) <= action(result))
            result = verdict;
    }
    return result;
}

struct Judge {
    explicit Judge(std::vector<Guard> guards, SyscallPolicy adjustments = {}, bool uses_tracer = false)
        : plan{std::move(adjustments), std::move(guards), uses_tracer},
          filters(seccomp::make_filters(plan)),
          stack(in_order_of_loading(filters)) {}

    uint32_t operator()(const char* name, uint64_t a = 0, uint64_t b = 0, uint64_t c = 0,
                        uint64_t d = 0) const {
        const int number = seccomp_syscall_resolve_name(name);
        REQUIRE(number >= 0);
        return evaluate(stack, {number, seccomp_arch_native(), 0, {a, b, c, d}});
    }

    SeccompPlan plan;
    Filters filters;
    std::vector<Filter> stack;
};

std::vector<Guard> all_guards() {
    std::vector<Guard> all;
    for (size_t guard = guard_count; guard-- > 0;) all.push_back(static_cast<Guard>(guard));
    return all;
}

/// For each number, calls whose arguments are drawn from the values that the rules compare with.
std::vector<seccomp_data> sample_calls() {
    std::map<int, std::vector<uint64_t>> values;
    const std::vector<Guard> all = all_guards();
    for (const seccomp::Rule& rule : seccomp::rules_of({all.begin(), all.end()})) {
        auto& own = values[seccomp::number_of(rule.calls)];
        own.insert(own.end(), {0, MAP_ANONYMOUS});
        for (const scmp_arg_cmp& each : rule.when)
            own.insert(own.end(), {each.datum_a, each.datum_a + 1, each.datum_b});
    }
    std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same calls each time
    std::vector<seccomp_data> calls;
    for (int number = 0; number < 600; ++number) {
        const std::vector<uint64_t>& own = values[number];
        calls.push_back({number, seccomp_arch_native()});
        for (size_t round = 0; round < 20 * own.size(); ++round) {
            for (auto& argument : calls.emplace_back(seccomp_data{number, seccomp_arch_native()}).args)
                argument = own[random() % own.size()] | (random() % 8 == 0 ? high_bits : 0);
        }
    }
    return calls;
}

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

TEST_CASE("the allowlist gives each call exactly the verdict of its rule") {
    std::map<int, uint32_t> expected;
    for (const seccomp::Rule& rule : seccomp::allowlist_rules()) {
        for (const std::string_view name : split(rule.calls, ' ')) {
            expected[seccomp_syscall_resolve_name(std::string(name).c_str())] = rule.action;
        }
    }
    const Filter program = Judge({}).filters.walls.front();
    for (int number = 0; number < 1024; ++number) {
        REQUIRE(evaluate(program, {number, seccomp_arch_native()}) ==
                (expected.contains(number) ? expected[number] : absent));
    }
    CHECK(evaluate(program, {-1, seccomp_arch_native()}) == absent);
}

TEST_CASE("each filter by itself ends a process that uses a foreign ABI") {
    std::vector<Guard> untraced = all_guards();
    std::erase(untraced, Guard::tell_everything);
    for (const Judge& judge : {Judge(untraced), Judge(all_guards())}) {
        for (const Filter& filter : judge.stack) {
            CHECK(filter.size() < BPF_MAXINSNS);
            CHECK(evaluate(filter, {3, AUDIT_ARCH_I386}) == SECCOMP_RET_KILL_PROCESS);
#ifdef __x86_64__
            CHECK(evaluate(filter, {0x40000000, AUDIT_ARCH_X86_64}) == SECCOMP_RET_KILL_PROCESS);
#endif
        }
    }
}

TEST_CASE("the compiled filters give the verdicts of the rules") {
    std::vector<Guard> all = all_guards();
    std::erase_if(all, [](Guard guard) { return guard >= Guard::tell_programs; });
    for (const Judge& judge :
         {Judge(all), Judge({Guard::ask_renames, Guard::ask_exit_tracers, Guard::ask_init_only}),
          Judge(all, {{"socket", "bpf"}, {}})}) {
        const seccomp::Rulebook rules(judge.plan);
        std::set<std::string> wrong;
        for (const seccomp_data& call : sample_calls()) {
            if (evaluate(judge.stack, call) != rules.verdict_on(call))
                wrong.insert(seccomp::name_of_call(call.nr));
        }
        CAPTURE(wrong);
        CHECK(wrong.empty());
    }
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

TEST_CASE("a refusal comes before a question") {
    std::vector<Guard> all = all_guards();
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
    const Judge verdict({Guard::ask_renames, Guard::ask_exit_tracers, Guard::ask_init_only});
    CHECK_FALSE(verdict.filters.asks_supervisor);
    CHECK(verdict("renameat2") == asked);
    CHECK(evaluate(verdict.stack, {seccomp_syscall_resolve_name("renameat2"),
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
    CHECK(Judge(plan.guards, plan.adjustments)("ptrace") == allowed);
    const Judge verdict(plan.guards, plan.adjustments, true);
    CHECK(verdict("ptrace") == refused);
    CHECK(verdict("fchmod") == SECCOMP_RET_TRACE);
    CHECK(verdict("read") == allowed);
}

TEST_CASE("a traced filter allows nothing new, and the supervisor can work out each verdict") {
    const SyscallPolicy adjustments{{"kcmp"}, {"uname"}};
    std::vector<Guard> guards = all_guards();
    std::erase(guards, Guard::ask_init_only);
    const Judge traced(guards, adjustments);
    std::erase_if(guards, [](Guard guard) { return guard >= Guard::tell_programs; });
    const Judge plain(guards, adjustments);
    const seccomp::Rulebook rules(traced.plan);
    std::set<int> wrong;
    for (const seccomp_data& call : sample_calls()) {
        const uint32_t expected = evaluate(plain.stack, call);
        const uint32_t found = evaluate(traced.stack, call);
        if ((found != expected && found != asked) || rules.verdict_on(call) != expected)
            wrong.insert(call.nr);
    }
    CHECK(wrong.empty());
    CHECK(traced("bpf") == asked);
    CHECK(traced("uname") == asked);
    CHECK(traced("read") == allowed);
    CHECK(traced("newfstatat", 3, 0, 0, AT_EMPTY_PATH) == allowed);
    CHECK(evaluate(traced.stack, {0, AUDIT_ARCH_I386}) == SECCOMP_RET_KILL_PROCESS);
    // A second listener could answer once ours is gone, so the kernel refuses it by itself.
    CHECK(traced("seccomp", SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER) ==
          (SECCOMP_RET_ERRNO | EBUSY));
    CHECK(traced("seccomp", SECCOMP_SET_MODE_FILTER, 0) == allowed);
}
