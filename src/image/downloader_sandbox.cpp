#include "image/downloader_sandbox.hpp"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "core/base/capabilities.hpp"
#include "core/base/error.hpp"
#include "core/confine.hpp"
#include "core/landlock.hpp"
#include "seccomp/compile.hpp"
#include "seccomp/filters.hpp"

namespace agentbox {
namespace {

/// What process isolation refuses or asks its broker, except that here there is a network and no broker.
std::vector<seccomp::Rule> downloaders_rules() {
    constexpr uint32_t refuse = SCMP_ACT_ERRNO(EPERM);
    std::vector<seccomp::Rule> rules;
    for (const Guard guard : {Guard::shared_host, Guard::no_unix_sockets, Guard::ask_processes}) {
        for (seccomp::Rule& rule : seccomp::guard_rules(guard)) {
            if (rule.action == SCMP_ACT_NOTIFY) rule.action = refuse;
            if (rule.calls != "socket") rules.push_back(std::move(rule));
        }
    }
    rules.push_back({"socket", SCMP_ACT_ERRNO(EACCES), {{0, SCMP_CMP_MASKED_EQ, UINT32_MAX, AF_UNIX}}});
    rules.push_back(
        {"listen chown fchown lchown fchownat utimensat kill tkill rt_sigqueueinfo rt_tgsigqueueinfo",
         refuse});
    // Go signals its own threads.
    rules.push_back({"tgkill", refuse, {{0, SCMP_CMP_NE, static_cast<uint64_t>(getpid()), 0}}});
    // Landlock does not cover modes. skopeo insists on setting them, and nothing depends on it.
    rules.push_back({"chmod fchmod fchmodat", SCMP_ACT_ERRNO(0)});
    return rules;
}

/// Root's store may lie in another user's home. Landlock holds whatever a file's mode allows.
void keep_only_file_access() {
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> kept{};
    if (holds_capability(CAP_DAC_OVERRIDE))
        kept[0].effective = kept[0].permitted = CAP_TO_MASK(CAP_DAC_OVERRIDE);
    check(syscall(SYS_capset, &header, kept.data()), "drop capabilities");
}

}  // namespace

void confine_downloader(int landlock_abi, const image::Reach& reach) {
    check(setsid(), "leave the caller's session");
    check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs");
    const Filter own_rules = seccomp::compile(downloaders_rules());
    if (landlock_abi >= least_landlock_abi) {
        LandlockPlan landlock{.abi = landlock_abi};
        for (const Path& path : reach.readable)
            landlock.rules.push_back({.path = path, .access = {.execute = true}, .optional = true});
        landlock.rules.push_back({.path = reach.writable, .access = {.write = true}});
        landlock.rules.push_back({.path = Path(fmt::format("/proc/{}", getpid())), .optional = true});
        for (const char* device : {"/dev/null", "/dev/random", "/dev/urandom"})
            landlock.rules.push_back(
                {.path = Path(device), .kind = PathRule::Kind::device, .optional = true});
        enforce_landlock(landlock);
    }
    keep_only_file_access();
    const SeccompPlan guards{.guards = {Guard::no_debugging, Guard::no_setuid, Guard::no_setgid,
                                        Guard::no_truncate, Guard::no_signal_owner}};
    for (const Filter& wall : seccomp::make_filters(guards).walls) load_filter(wall);
    load_filter(own_rules);
}

}  // namespace agentbox
