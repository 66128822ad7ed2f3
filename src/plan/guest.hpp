#pragma once

#include <string>
#include <vector>

#include "core/base/path.hpp"
#include "policy/units.hpp"

namespace agentbox {

/// The monitor is the program that gives the command another kernel: runsc or QEMU. It has a root of its
/// own, with these fixed places.
namespace monitor_paths {
constexpr const char* guest_root = "/guest";  ///< what the plan's mounts build
constexpr const char* own = "/monitor";
}  // namespace monitor_paths

/// This binary is a guest's init when it is started under this name as process 1.
constexpr const char* guest_init_path = "/agentbox/guest-init";

/// One entry of the monitor's root.
struct MonitorFile {
    enum class Kind { host_file, host_folder, device, made_up, symlink, scratch, proc };
    Kind kind = Kind::host_file;
    Path target;
    Path source;          ///< on the host, free of symlinks; shown read-only
    std::string content;  ///< of a made-up file or a symlink

    void fields(auto& visit) { visit(kind, target, source, content); }
};

/// A place in the guest's root that the guest's kernel must treat apart. Parents come first.
struct GuestMount {
    Path target;
    bool write = false;
    bool execute = false;

    void fields(auto& visit) { visit(target, write, execute); }
};

struct GuestPlan {
    std::vector<std::string> launcher;     ///< the monitor's command line
    std::vector<std::string> environment;  ///< the monitor's
    std::vector<MonitorFile> files;
    std::vector<std::string> monitor_calls;  ///< system calls that it needs beyond the allowlist
    bool monitor_is_root = false;            ///< of a user namespace of its own, where it raises more walls
    Limit<uint64_t> monitor_threads;
    bool monitor_is_go = false;  ///< its runtime starts faster after a little tuning
    Limit<Duration> boot_timeout;
    Duration time_to_kill_a_job{};  ///< after which the whole guest is killed
    std::vector<GuestMount> mounts;
    std::vector<uint16_t> published_ports;
    bool allows_debugging = false;
    uint32_t file_mode_mask = 0;  ///< the caller's umask, which the bridge adds

    void fields(auto& visit) {
        visit(launcher, environment, files, monitor_calls, monitor_is_root, monitor_threads, monitor_is_go,
              boot_timeout, time_to_kill_a_job, mounts, published_ports, allows_debugging, file_mode_mask);
    }
};

/// What the supervisor found or made for a virtual machine.
struct GuestBoot {
    Path qemu;
    Path kernel;
    Path initrd;
    uint64_t clock_khz = 0;
    uint64_t host_memory_bytes = 0;
};

/// What only a guest's kernel can see. It is believed only where it counts against the guest.
struct GuestUsage {
    uint64_t memory_bytes = 0;
    uint64_t out_of_memory_kills = 0;
    uint64_t refused_forks = 0;
    uint64_t processes = 0;

    bool operator==(const GuestUsage&) const = default;
};

}  // namespace agentbox
