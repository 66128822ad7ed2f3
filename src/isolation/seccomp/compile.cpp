#include <sys/mman.h>

#include <cstring>

#include "isolation/seccomp/rules.hpp"
#include "sys/error.hpp"
#include "sys/text.hpp"

namespace agentbox::seccomp {
namespace {

void check_libseccomp(int result, std::string_view call = {}) {
    if (result < 0) throw SystemError("compile the seccomp filter", -result, call);
}

/// libseccomp 2.5 exports only to a descriptor.
Program export_program(scmp_filter_ctx filter) {
    const Fd file(check(memfd_create("filter", MFD_CLOEXEC), "export the seccomp filter"));
    check_libseccomp(seccomp_export_bpf(filter, file.get()));
    lseek(file.get(), 0, SEEK_SET);
    const std::string bytes = read_all(file.get()).value_or("");
    if (bytes.empty()) throw SystemError("read back the seccomp filter", errno);
    Program program(bytes.size() / sizeof(sock_filter));
    std::memcpy(program.data(), bytes.data(), program.size() * sizeof(sock_filter));
    return program;
}

}  // namespace

Program compile(const std::vector<Rule>& rules, uint32_t otherwise, const std::vector<std::string>& except) {
    constexpr unsigned api_with_notifications = 5;
    constexpr uint32_t binary_tree = 2;
    seccomp_api_set(api_with_notifications);  // or it asks the kernel of the build machine
    const std::unique_ptr<void, void (*)(void*)> filter(seccomp_init(otherwise), seccomp_release);
    if (!filter) fail("cannot start libseccomp");
    check_libseccomp(seccomp_attr_set(filter.get(), SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS));
    if (otherwise != SCMP_ACT_ALLOW)
        check_libseccomp(seccomp_attr_set(filter.get(), SCMP_FLTATR_CTL_OPTIMIZE, binary_tree));
    for (const Rule& rule : rules) {
        for (const std::string_view name : split(rule.calls, ' ')) {
            const int number = seccomp_syscall_resolve_name(std::string(name).c_str());
            // Older libseccomp does not know it; then it cannot be allowed either.
            if (number == __NR_SCMP_ERROR && name != "fchmodat2")
                fail("libseccomp knows no system call {}", name);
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
    std::vector<Rule> rules;
    for (const std::string& name : also_allowed) rules.push_back({name, SCMP_ACT_ALLOW});
    for (const Rule& rule : allowlist_rules()) {
        for (const std::string_view name : split(rule.calls, ' ')) {
            if (!contains(also_allowed, name)) rules.push_back({name, rule.action});
        }
    }
    return compile(rules, SCMP_ACT_ERRNO(ENOSYS));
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
