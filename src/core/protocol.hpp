#pragma once

// What init and the supervisor say to each other. The supervisor trusts none of what it hears.

#include <sys/ioctl.h>
#include <termios.h>

#include <array>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/base/error.hpp"
#include "core/spec.hpp"

namespace agentbox::protocol {

// Each message lists its fields once, in `fields`, for both encoding and decoding.

/// One command, and every process that comes of it. The supervisor numbers them.
using JobId = uint32_t;
/// The job of a sandbox that serves one command. In a message about the whole sandbox, there is no other.
constexpr JobId sole_job = 0;

// ---- To init. The end of the stream means: kill everything and leave.

/// Descriptors: a connection for socket requests if the spec needs one, and then the backend's own.
struct Build {
    Spec spec;
    std::string backend_data;
    void fields(auto& visit) { visit(spec, backend_data); }
};

/// Comes twice: when ids are mapped, and then with the idmapped trees, in the order of the mounts.
struct Proceed {
    void fields(auto& /*visit*/) {}
};

enum class Stream : uint8_t { passed, null, terminal };

struct ResourceLimit {
    int32_t resource = 0;
    uint64_t soft = 0;
    uint64_t hard = 0;
    void fields(auto& visit) { visit(resource, soft, hard); }
};

/// What a process inherits, for a command whose caller did not start the sandbox.
struct ProcessSettings {
    uint32_t file_mode_mask = 0;
    int32_t niceness = 0;
    int32_t io_priority = 0;
    uint64_t ignored_signals = 0;  ///< signal 1 is the lowest bit
    std::vector<ResourceLimit> limits;
    std::vector<int32_t> cpus;
    void fields(auto& visit) { visit(file_mode_mask, niceness, io_priority, ignored_signals, limits, cpus); }
};

/// Descriptors: one for each passed stream.
struct Spawn {
    std::vector<std::string> arguments;
    std::vector<std::string> environment;
    std::string folder;
    std::array<Stream, 3> streams{};
    bool with_terminal = false;
    termios terminal_settings{};
    winsize terminal_size{};
    bool ends_sandbox = false;  ///< init need not wait for the hang-up once this command ends
    JobId job = sole_job;
    std::optional<Limits> own_limits;  ///< of one job among several: those that are below the sandbox's
    std::optional<ProcessSettings> inherited;
    void fields(auto& visit) {
        visit(arguments, environment, folder, streams, with_terminal, terminal_settings, terminal_size,
              ends_sandbox, job, own_limits, inherited);
    }
};

/// The foreground is that of the job's terminal.
enum class Audience : uint8_t { command, group, everyone, foreground };

/// Everyone is every process of the job. SIGSTOP to everyone lasts until SIGCONT to everyone.
struct Signal {
    int32_t number = 0;
    Audience audience = Audience::command;
    JobId job = sole_job;
    void fields(auto& visit) { visit(number, audience, job); }
};

/// Kills every process of one job among several. Its Emptied follows.
struct EndJob {
    JobId job = sole_job;
    void fields(auto& visit) { visit(job); }
};

/// No process is left, and more jobs may come. Init uses the pause to fork the next one's reaper.
struct Prefork {
    void fields(auto& /*visit*/) {}
};

/// The sandbox is over its memory limit. Kills the job that holds the most, unless all jobs together hold
/// far less than `held_bytes`, in which case the cause has ended meanwhile.
struct FreeMemory {
    uint64_t held_bytes = 0;
    void fields(auto& visit) { visit(held_bytes); }
};

// ---- From init.

enum class Role : uint8_t {
    workspace,
    workspace_writes,
    scratch,
    tmp,
    home,
    ipc_table,
    listener,
    overlay_context,
    overlay_top,
    mount_namespace,
    pid_namespace
};

/// The sandbox stands. Descriptors: one for each role.
struct Ready {
    std::vector<Role> roles;
    void fields(auto& visit) { visit(roles); }
};

/// Descriptor: the listener for seccomp notifications. Without namespaces, each job has its own.
struct Listening {
    void fields(auto& /*visit*/) {}
};

/// Descriptor: the master of the command's terminal.
struct TerminalOpened {
    JobId job = sole_job;
    void fields(auto& visit) { visit(job); }
};

/// The command never ran.
struct SetupFailed {
    std::string action;  ///< or the whole message, if there is no `error`
    int32_t error = 0;
    std::string path;
    JobId job = sole_job;
    Step step = Step::other;
    void fields(auto& visit) { visit(action, error, path, job, step); }

    static SetupFailed from(const std::exception& error, JobId job = sole_job);
    [[noreturn]] void rethrow() const;
};

struct ExecFailed {
    int32_t error = 0;
    bool program_exists = false;
    JobId job = sole_job;
    void fields(auto& visit) { visit(error, program_exists, job); }
};

/// The limit for which init killed a job.
enum class Breach : uint8_t { none, shared_memory, own_memory, own_cpu_time };

/// What init saw of one job among several, if it had cause to look.
struct Polled {
    uint64_t memory_bytes = 0;
    uint64_t file_bytes = 0;  ///< mapped by one process
    bool reached_pids = false;
    Breach breach = Breach::none;
    void fields(auto& visit) { visit(memory_bytes, file_bytes, reached_pids, breach); }
};

/// The command ended or stopped. For one job among several, the usage is that of all its processes so far.
struct Waited {
    int32_t status = 0;
    JobId job = sole_job;
    uint64_t cpu_microseconds = 0;
    uint64_t largest_process_bytes = 0;
    Polled polled;
    void fields(auto& visit) { visit(status, job, cpu_microseconds, largest_process_bytes, polled); }
};

/// Every process of the job is gone. Only the whole sandbox's counts those that were killed.
struct Emptied {
    uint64_t cpu_microseconds = 0;
    uint64_t largest_process_bytes = 0;
    uint64_t processes_killed = 0;
    JobId job = sole_job;
    Polled polled;
    void fields(auto& visit) {
        visit(cpu_microseconds, largest_process_bytes, processes_killed, job, polled);
    }
};

using Message = std::variant<Build, Proceed, Spawn, Signal, Ready, Listening, TerminalOpened, SetupFailed,
                             ExecFailed, Waited, Emptied, EndJob, Prefork, FreeMemory>;

/// The job that a message is about.
JobId job_of(const Message& message);

std::string encode(const Message& message);
/// Throws at anything but exactly one well-formed message.
Message decode(std::string_view bytes);

}  // namespace agentbox::protocol
