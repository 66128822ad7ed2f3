#include "seccomp/compile.hpp"

#include <cstring>

#include "core/base/error.hpp"
#include "sys/files.hpp"
#include "sys/text.hpp"

namespace agentbox::seccomp {
namespace {

void check_libseccomp(int result, std::string_view call = {}) {
    if (result < 0) throw SystemError("compile the seccomp filter", -result, call);
}

/// libseccomp 2.5 exports only to a descriptor. A sandbox around us may refuse a memfd, and a socket
/// holds the longest program that the kernel takes.
Filter export_program(scmp_filter_ctx filter) {
    auto [reader, writer] = make_socket_pair();
    check_libseccomp(seccomp_export_bpf(filter, writer.get()));
    writer.reset();
    const std::string bytes = read_all(reader.get()).value_or("");
    if (bytes.empty()) throw SystemError("read back the seccomp filter", errno);
    Filter program(bytes.size() / sizeof(sock_filter));
    std::memcpy(program.data(), bytes.data(), program.size() * sizeof(sock_filter));
    return program;
}

void add_singly(std::vector<Rule>& single, const std::vector<Rule>& rules,
                const std::vector<std::string>& except) {
    for (const Rule& rule : rules) {
        for (const std::string_view name : split(rule.calls, ' ')) {
            if (!contains(except, name)) single.push_back({name, rule.action, rule.when});
        }
    }
}

}  // namespace

int number_of(std::string_view name) {
    const int number = seccomp_syscall_resolve_name(std::string(name).c_str());
    // An older libseccomp does not know fchmodat2; then it cannot be allowed either.
    if (number == __NR_SCMP_ERROR && name != "fchmodat2") fail("libseccomp knows no system call {}", name);
    return number;
}

Filter compile(const std::vector<Rule>& rules, uint32_t otherwise) {
    constexpr unsigned api_with_notifications = 5;
    constexpr uint32_t as_binary_tree = 2;
    seccomp_api_set(api_with_notifications);  // or it asks the kernel of the build machine
    const std::unique_ptr<void, void (*)(void*)> filter(seccomp_init(otherwise), seccomp_release);
    if (!filter) fail("cannot start libseccomp");
    check_libseccomp(seccomp_attr_set(filter.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS));
    // The kernel runs a new filter once for each call's number, which would take long through a list.
    if (otherwise != SCMP_ACT_ALLOW)
        check_libseccomp(seccomp_attr_set(filter.get(), SCMP_FLTATR_CTL_OPTIMIZE, as_binary_tree));
    for (const Rule& rule : rules) {
        for (const std::string_view name : split(rule.calls, ' ')) {
            const int number = number_of(name);
            if (number < 0) continue;
            check_libseccomp(
                seccomp_rule_add_array(filter.get(), rule.action, number,
                                       static_cast<unsigned>(rule.when.size()), rule.when.data()),
                name);
        }
    }
    return export_program(filter.get());
}

std::vector<Rule> allowlist_with(const std::vector<std::string>& also_allowed) {
    std::vector<Rule> rules;
    add_singly(rules, allowlist_rules(), also_allowed);
    for (const std::string& name : also_allowed) rules.push_back({name, SCMP_ACT_ALLOW});
    return rules;
}

std::vector<Rule> rules_of(const Guards& guards, const std::vector<std::string>& also_allowed) {
    std::vector<Rule> rules;
    for (const Guard guard : guards)
        add_singly(rules, guard_rules(guard),
                   yields_to_names(guard) ? also_allowed : std::vector<std::string>());
    return rules;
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
