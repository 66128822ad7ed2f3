#pragma once

#include <linux/filter.h>

#include "core/limits.hpp"
#include "core/mount.hpp"

namespace agentbox {

/// What Landlock allows at and below one path.
struct PathRule {
    enum class Kind { list, files, device, socket };
    Path path;
    Kind kind = Kind::files;
    Access access;
    bool optional = false;  ///< the path may be missing
    std::string reason;     ///< the rule behind it, where no mount holds that
};

struct LandlockPlan {
    int abi = 0;
    bool deny_network = false;
    std::vector<PathRule> rules;
};

struct Identity {
    Owner inside;
    Owner outside;
    bool is_other_user = false;  ///< `outside` is not the caller
};

/// A socket that listens inside from the start, and is held outside.
struct Listener {
    enum class Kind { tcp, udp, unix_stream };
    Kind kind = Kind::tcp;
    std::string address;  ///< a numeric IPv4 or IPv6 address, or a path inside
    uint16_t port = 0;
};

struct SecurityModulePolicy {
    std::string apparmor_profile;
    std::string selinux_label;
};

/// A seccomp filter as libseccomp compiled it. Each one ends a process that uses a foreign ABI.
using Filter = std::vector<sock_filter>;

/// The kernel runs them all. A refusal outranks a question, and of two refusals the later filter's stands.
struct Filters {
    Filter questions;           ///< loaded first, with a listener; may be empty
    std::vector<Filter> walls;  ///< the guards that refuse, and the allowlist
    Filter denials;             ///< syscalls.deny, for the command alone; may be empty
    bool asks_supervisor = false;
    bool asks_init = false;  ///< through the supervisor, if that has the listener
};

/// Everything that init enforces, as data. Init carries it out and decides nothing.
struct Spec {
    Identity identity;
    std::vector<Mount> mounts;  ///< in order
    Path workspace;             ///< where its mount is
    /// Each group names one file, inside. An overlay would part the names at the first write.
    std::vector<std::vector<Path>> hard_links;
    std::vector<Listener> listeners;
    LandlockPlan landlock;
    Filters seccomp;
    SecurityModulePolicy security;
    LimitPlan limits;
    bool needs_socket_source = false;
    /// Init lowers its score once it has several jobs. It could not if a privileged supervisor had set it.
    bool sets_own_oom_score = false;
};

}  // namespace agentbox
