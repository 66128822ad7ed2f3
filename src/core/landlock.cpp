#include "core/landlock.hpp"

#include <linux/landlock.h>
#include <sys/syscall.h>

#include "core/base/absence.hpp"
#include "core/base/error.hpp"

namespace agentbox {
namespace {

// Debian 12's header stops at ABI 2, so the later parts are defined here.
struct Ruleset {
    uint64_t files;
    uint64_t network;
    uint64_t scopes;
};
constexpr uint64_t all_of_abi_2 = (LANDLOCK_ACCESS_FS_REFER << 1) - 1;
constexpr uint64_t truncate_file = 1U << 14;    // ABI 3
constexpr uint64_t tcp = 0b11;                  // ABI 4: bind and connect
constexpr uint64_t device_ioctl = 1U << 15;     // ABI 5
constexpr uint64_t sockets_and_signals = 0b11;  // ABI 6: abstract sockets and signals stay in the domain
constexpr uint64_t outside_socket = 1U << 16;   // ABI 9: a socket file that another domain listens on
constexpr uint64_t udp = 0b1100;                // ABI 10: bind and send

constexpr uint64_t reading = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR;
// Without REFER, no file could be renamed or linked into another folder.
constexpr uint64_t writing = LANDLOCK_ACCESS_FS_WRITE_FILE | truncate_file | LANDLOCK_ACCESS_FS_REMOVE_DIR |
                             LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_MAKE_DIR |
                             LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_SOCK |
                             LANDLOCK_ACCESS_FS_MAKE_FIFO | LANDLOCK_ACCESS_FS_MAKE_SYM |
                             LANDLOCK_ACCESS_FS_REFER;
constexpr uint64_t for_single_files = LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE |
                                      LANDLOCK_ACCESS_FS_WRITE_FILE | truncate_file | device_ioctl |
                                      outside_socket;

Ruleset handled_by(const LandlockPlan& plan) {
    const auto since = [&](int abi, uint64_t rights) { return plan.abi >= abi ? rights : 0; };
    return {all_of_abi_2 | since(3, truncate_file) | since(5, device_ioctl) | since(9, outside_socket),
            plan.deny_network ? since(4, tcp) | since(10, udp) : 0, since(6, sockets_and_signals)};
}

uint64_t rights_of(const PathRule& rule) {
    switch (rule.kind) {
        case PathRule::Kind::list: return LANDLOCK_ACCESS_FS_READ_DIR;
        case PathRule::Kind::device: return reading | LANDLOCK_ACCESS_FS_WRITE_FILE | device_ioctl;
        case PathRule::Kind::socket: return outside_socket;
        case PathRule::Kind::files: break;
    }
    return reading | (rule.access.write ? writing : 0) |
           (rule.access.execute ? LANDLOCK_ACCESS_FS_EXECUTE : 0);
}

void add_rule(int ruleset, const PathRule& rule, uint64_t handled) {
    const Fd file = open_without_symlinks(AT_FDCWD, rule.path.str(), O_PATH);
    if (!file && rule.optional && means_absence(errno)) return;
    struct stat status {};
    check(file ? fstat(file.get(), &status) : -1, "open, for a Landlock rule,", rule.path.str());
    const uint64_t rights =
        rights_of(rule) & handled & (S_ISDIR(status.st_mode) ? handled : for_single_files);
    if (rights == 0) return;
    const landlock_path_beneath_attr beneath{rights, file.get()};
    check(syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &beneath, 0),
          "add a Landlock rule for", rule.path.str());
}

}  // namespace

void enforce_landlock(const LandlockPlan& plan) {
    const Ruleset handled = handled_by(plan);
    const Fd ruleset(check(syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0),
                           "create a Landlock ruleset"));
    for (const PathRule& rule : plan.rules) add_rule(ruleset.get(), rule, handled.files);
    check(syscall(SYS_landlock_restrict_self, ruleset.get(), 0), "enforce the Landlock ruleset");
}

}  // namespace agentbox
