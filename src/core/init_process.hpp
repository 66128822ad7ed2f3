#pragma once

#include <memory>

#include "core/init.hpp"

namespace agentbox {

/// How to make one kind of init.
struct InitKind {
    std::string_view name;
    bool has_namespaces = true;
    std::unique_ptr<Init> (*make)(Fd supervisor) = nullptr;
};

/// A child of ours, and the socket to it.
struct InitProcess {
    pid_t pid = -1;
    Fd socket;
};

// Both start init in `cgroup`, if that is a descriptor. Call them with all signals blocked.

/// Init is a copy of this process, so call this only before anything has read a secret or copied the
/// environment, and with no other thread running.
InitProcess clone_init(const InitKind& kind, int cgroup);

/// Init is a copy of a fresh agentbox that has no environment, so it has never held anything of ours.
InitProcess spawn_init(const InitKind& kind, int cgroup);

/// That fresh agentbox is started under this name. Its arguments are the kind's name and three descriptors.
constexpr const char* init_starter_name = "agentbox-starter";
[[noreturn]] void run_init_starter(const InitKind& kind, int socket, int report, int cgroup);

}  // namespace agentbox
