#pragma once

#include "core/base/fd.hpp"
#include "core/protocol.hpp"

namespace agentbox {

/// Descriptors on their way to the supervisor.
using Handover = std::vector<std::pair<protocol::Role, Fd>>;

/// What the supervisor holds of a sandbox. The folders are open for reading and outlive its processes,
/// but the mounts on top of them, masks included, do not. What the sandbox lacks is empty.
struct Handles {
    Fd workspace;         ///< as the command sees it
    Fd workspace_writes;  ///< cow: the overlay's upper layer. copy and empty: the same as `workspace`
    Fd scratch;           ///< the tmpfs behind all of these
    Fd tmp;
    Fd home;
    Fd mount_namespace;              ///< not of a guest, whose monitor has a copy
    Fd pid_namespace;                ///< likewise
    Fd guest_usage;                  ///< a file that holds a guest's last GuestUsage
    std::vector<Fd> ipc_tables;      ///< the sandbox's /proc/sysvipc files
    std::vector<Fd> listeners;       ///< in the order of the plan
    std::vector<Fd> nested_scratch;  ///< the `scratch` of each sandbox that is nested in this one
    std::vector<Fd> overlay_contexts;
    std::vector<Fd> overlay_tops;  ///< as the command sees them
    Fd socket_requests;            ///< init answers each request there with a socket of the sandbox's network
};

}  // namespace agentbox
