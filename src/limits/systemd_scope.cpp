#include "limits/systemd_scope.hpp"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "core/base/error.hpp"
#include "sys/files.hpp"

namespace agentbox {
namespace {

/// We name a process by its pid. To a systemd outside our pid namespace, as when a container is lent the bus,
/// that number would be some other process. The kernel shows such a peer as pid 0.
bool listens_in_our_pid_namespace(const std::string& socket_path) {
    sockaddr_un address{.sun_family = AF_UNIX};
    if (socket_path.size() >= sizeof address.sun_path) return false;
    socket_path.copy(address.sun_path, socket_path.size());
    const Fd bus(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    ucred peer{};
    socklen_t size = sizeof peer;
    return bus && connect(bus.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
           getsockopt(bus.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.pid > 0;
}

std::string runtime_folder() {
    if (geteuid() == 0) return "/run";
    const char* runtime = getenv("XDG_RUNTIME_DIR");
    return runtime != nullptr ? runtime : fmt::format("/run/user/{}", geteuid());
}

}  // namespace

bool can_reach_systemd() {
    const std::string folder = runtime_folder();
    return access((folder + "/systemd").c_str(), F_OK) == 0 &&
           listens_in_our_pid_namespace(folder + (geteuid() == 0 ? "/dbus/system_bus_socket" : "/bus"));
}

// Debian has no static sd-bus, and D-Bus is not a protocol to write by hand. busctl is part of systemd,
// so it is there whenever a scope can be had.
bool request_systemd_scope(const std::string& unit, const std::string& slice, pid_t process) {
    constexpr const char* busctl = "/usr/bin/busctl";
    const std::string pid = std::to_string(process);
    const std::string runtime_variable = "XDG_RUNTIME_DIR=" + runtime_folder();
    // clang-format off
    const char* const arguments[] = {
        busctl, geteuid() == 0 ? "--system" : "--user", "--timeout=10", "--", "call", "org.freedesktop.systemd1",
        "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager", "StartTransientUnit",
        "ssa(sv)a(sa(sv))", unit.c_str(), "fail", "4", "PIDs", "au", "1", pid.c_str(), "Slice", "s", slice.c_str(),
        "Delegate", "b", "true", "CollectMode", "s", "inactive-or-failed", "0", nullptr};
    // clang-format on
    const char* const environment[] = {runtime_variable.c_str(), nullptr};

    posix_spawn_file_actions_t streams;
    posix_spawn_file_actions_init(&streams);
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
        posix_spawn_file_actions_addopen(&streams, stream, "/dev/null", O_RDWR, 0);
    }
    pid_t child = 0;
    const int error = posix_spawn(&child, busctl, &streams, nullptr, const_cast<char* const*>(arguments),
                                  const_cast<char* const*>(environment));
    posix_spawn_file_actions_destroy(&streams);
    int status = 0;
    return error == 0 && retry_on_eintr([&] { return waitpid(child, &status, 0); }) == child && status == 0;
}

}  // namespace agentbox
