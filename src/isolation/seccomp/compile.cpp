#include <cstring>
#include <span>

#include "isolation/seccomp/rules.hpp"
#include "sys/error.hpp"
#include "sys/text.hpp"

namespace agentbox::seccomp {
namespace {

void check_libseccomp(int result, std::string_view call = {}) {
    if (result < 0) throw SystemError("compile the seccomp filter", -result, call);
}

/// libseccomp 2.5 exports only to a descriptor. A sandbox around us may refuse a memfd, and a socket
/// holds the longest program that the kernel takes.
Program export_program(scmp_filter_ctx filter) {
    auto [reader, writer] = make_socket_pair();
    check_libseccomp(seccomp_export_bpf(filter, writer.get()));
    writer.reset();
    const std::string bytes = read_all(reader.get()).value_or("");
    if (bytes.empty()) throw SystemError("read back the seccomp filter", errno);
    Program program(bytes.size() / sizeof(sock_filter));
    std::memcpy(program.data(), bytes.data(), program.size() * sizeof(sock_filter));
    return program;
}

/// Negative for a call that this architecture lacks.
int number_of(std::string_view name) {
    const int number = seccomp_syscall_resolve_name(std::string(name).c_str());
    // An older libseccomp does not know fchmodat2; then it cannot be allowed either.
    if (number == __NR_SCMP_ERROR && name != "fchmodat2") fail("libseccomp knows no system call {}", name);
    return number;
}

/// The calls from `first` up to the next range.
struct Range {
    uint32_t first;
    uint32_t action;
};

/// Appends a binary search over two or more ranges. Its leaves jump to the returns of `actions`, which
/// will follow at `first_return`.
void add_search(Program& program, std::span<const Range> ranges, const std::vector<uint32_t>& actions,
                size_t first_return) {
    const size_t here = program.size();
    const size_t middle = ranges.size() / 2;
    program.push_back(BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, ranges[middle].first, 0, 0));
    const auto jump_to = [&](std::span<const Range> half) {
        size_t target = program.size();
        if (half.size() > 1) {
            add_search(program, half, actions, first_return);
        } else {
            target =
                first_return + (std::find(actions.begin(), actions.end(), half[0].action) - actions.begin());
        }
        if (target - here - 1 > UINT8_MAX)
            fail("syscalls.allow breaks the allowlist into too many pieces; shorten it");
        return static_cast<uint8_t>(target - here - 1);
    };
    const uint8_t below = jump_to(ranges.first(middle));
    const uint8_t from_middle = jump_to(ranges.subspan(middle));
    program[here].jf = below;
    program[here].jt = from_middle;
}

/// libseccomp compares each number apart, which makes a program six times as long, and the kernel takes
/// a microsecond an instruction to load it.
Program search_ranges(const std::vector<Range>& ranges) {
    std::vector<uint32_t> actions;
    for (const Range& range : ranges) {
        if (!contains(actions, range.action)) actions.push_back(range.action);
    }
    Program program{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr))};
    add_search(program, ranges, actions, ranges.size());  // the load, and one comparison fewer than ranges
    for (const uint32_t action : actions) program.push_back(BPF_STMT(BPF_RET | BPF_K, action));
    return program;
}

}  // namespace

Program compile(const std::vector<Rule>& rules, const std::vector<std::string>& except) {
    constexpr unsigned api_with_notifications = 5;
    seccomp_api_set(api_with_notifications);  // or it asks the kernel of the build machine
    const std::unique_ptr<void, void (*)(void*)> filter(seccomp_init(SCMP_ACT_ALLOW), seccomp_release);
    if (!filter) fail("cannot start libseccomp");
    check_libseccomp(seccomp_attr_set(filter.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS));
    for (const Rule& rule : rules) {
        for (const std::string_view name : split(rule.calls, ' ')) {
            const int number = number_of(name);
            if (number < 0 || contains(except, name)) continue;
            check_libseccomp(
                seccomp_rule_add_array(filter.get(), rule.action, number,
                                       static_cast<unsigned>(rule.when.size()), rule.when.data()),
                name);
        }
    }
    return export_program(filter.get());
}

Program compile_allowlist(const std::vector<std::string>& also_allowed) {
    constexpr uint32_t absent = SCMP_ACT_ERRNO(ENOSYS);
    std::map<int, uint32_t> actions;
    for (const Rule& rule : allowlist_rules()) {
        for (const std::string_view name : split(rule.calls, ' ')) actions[number_of(name)] = rule.action;
    }
    for (const std::string& name : also_allowed) actions[number_of(name)] = SCMP_ACT_ALLOW;

    std::vector<Range> ranges;
    for (int number = 0; number <= actions.rbegin()->first + 1; ++number) {
        const uint32_t action = actions.contains(number) ? actions[number] : absent;
        if (ranges.empty() || ranges.back().action != action)
            ranges.push_back({static_cast<uint32_t>(number), action});
    }
    return search_ranges(ranges);
}

std::string name_of_call(int number) {
    const std::unique_ptr<char, void (*)(void*)> name(
        seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number), std::free);
    return name ? name.get() : "";
}

void require_known_calls(const std::vector<std::string>& names, std::string_view key) {
    for (const std::string& name : names) {
        if (seccomp_syscall_resolve_name(name.c_str()) != __NR_SCMP_ERROR) continue;
        std::vector<std::string_view> known;
        for (const Rule& rule : allowlist_rules()) {
            for (const std::string_view call : split(rule.calls, ' ')) known.push_back(call);
        }
        fail("{}: '{}' is not a system call; did you mean '{}'?", key, name, nearest(name, known));
    }
}

}  // namespace agentbox::seccomp
