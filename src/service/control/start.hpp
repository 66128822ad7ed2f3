#pragma once

// Both fork, so call them with no other thread running. They return once commands can be run, throw what
// set-up throws, and pass its notices to stderr.

#include "host/host.hpp"
#include "policy/policy.hpp"

namespace agentbox::service {

enum class Tie { none, to_caller };

struct StartedSandbox {
    std::string id;
    pid_t supervisor = 0;      ///< our child, unless the sandbox is for `agentbox sh`
    Fd lifeline;               ///< if it is tied to the caller, the sandbox stops when this is closed
    bool has_changes = false;  ///< its workspace is one whose changes can be kept
};

StartedSandbox start_sandbox(const std::string& name, const Policy& policy, Host host, Tie tie = Tie::none);

struct PoolSize {
    uint64_t least = 0;
    uint64_t most = 0;  ///< 0 for the default
};

/// Wipes every variable from this process that a pool has no use for. Comes before anything copies them.
void forget_callers_variables();
void start_pool(const std::string& name, PoolSize size, const Policy& policy, const Host& host);

}  // namespace agentbox::service
