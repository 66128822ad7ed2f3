#pragma once

// Who is at the other end of a control socket. No sandbox is shown the sockets that its own caller's
// variables name. These checks are a second wall, against one that was planned with other XDG folders.

#include <sys/socket.h>

#include <optional>
#include <string_view>

namespace agentbox {

/// Throws.
ucred peer_of(int socket);

/// What tells a sandboxed process from the one that made the sandbox.
struct Confinement {
    ino_t user_namespace;
    uint64_t seccomp_filters;
};
std::optional<Confinement> confinement_of(pid_t pid);

/// Whether `connection` leads to a process that is in no sandbox below ours, and that made its socket
/// as `name` in `folder`.
bool is_genuine_server(int connection, int folder, std::string_view name);

}  // namespace agentbox
