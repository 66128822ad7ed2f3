#pragma once

// What is said about a nested sandbox. The supervisor hears only Reports, and trusts none of them.
//
//   client  <-- Request, Signal, Stopped, Over -->  keeper  <-- Setup, Pause --  outer supervisor
//                                                     '-- nested supervisor  <-- Reports, Admission -->

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/frames.hpp"
#include "lifecycle/result.hpp"
#include "nesting/ceiling.hpp"

namespace agentbox::nesting {

/// The outermost supervisor numbers the runs that are nested in its sandbox, at any depth.
using RunNumber = uint64_t;

// ---- From the outer supervisor.

/// Descriptors: the listener, the mount namespace, the pid namespace and the socket for reports.
struct Setup {
    std::optional<std::string> refusal;  ///< if set, the client is told this and nothing starts
    Identity identity;
    LimitPlan limits;
    std::optional<Path> cgroup;
    std::vector<Path> diverted;  ///< where a symlink to a private copy covers a file
    Ceiling ceiling;
    void fields(auto& visit) {
        visit(refusal, identity, limits.wanted, limits.pids_by_rlimit, limits.cpus, cgroup, diverted,
              ceiling);
    }
};

struct Pause {
    bool is_wanted = false;
    void fields(auto& visit) { visit(is_wanted); }
};

/// The answer to Starting.
struct Admission {
    std::optional<std::string> refusal;
    RunNumber run = 0;
    Limit<Bytes> disk_left;
    void fields(auto& visit) { visit(refusal, run, disk_left); }
};

// ---- Reports to the outer supervisor.

/// Descriptors: a pidfd of the keeper, and the outer sandbox's mount table from before it was copied.
struct Joined {
    void fields(auto& /*visit*/) {}
};

/// The outer supervisor redacts what it is told, and watches no limit meanwhile. So it is told little.
constexpr size_t most_told_bytes = size_t{16} << 10;
constexpr size_t most_told_words = 256;

/// At most `room` bytes. It ends between two words, since a part of a secret might not be recognised.
std::string start_of(std::string_view text, size_t room = most_told_bytes);

struct Starting {
    std::vector<std::string> command;  ///< its start
    uint64_t omitted = 0;              ///< how many words are cut or left out
    static Starting of(const std::vector<std::string>& arguments);
    void fields(auto& visit) { visit(command, omitted); }
};

/// Descriptors: the scratch space, and then the tables of SysV objects.
struct Standing {
    RunNumber run = 0;
    void fields(auto& visit) { visit(run); }
};

struct TracedProgram : Execution {
    void fields(auto& visit) { visit(path, arguments, count); }
};

struct TracedFile : FileAccess {
    void fields(auto& visit) { visit(path, access, count); }
};

/// As it is made, it says that the run was killed with its supervisor.
struct Ended {
    RunNumber run = 0;
    bool has_result = false;
    Reason reason = Reason::signaled;
    int exit_code = exit_code::killed;
    std::optional<int> signal;
    std::optional<std::string> error;
    Usage usage;
    CappedList<TracedProgram> programs;  ///< this and the next only for an outer --trace
    CappedList<TracedFile> files;
    void fields(auto& visit) {
        visit(run, has_result, reason, exit_code, signal, error, usage, programs.entries, programs.omitted,
              files.entries, files.omitted);
    }
};

// ---- Between the client and the keeper.

constexpr int highest_passed_number = 63;  ///< where bash puts <(...)

/// Descriptors: one for each of `numbers`.
struct Request {
    std::vector<std::string> arguments;  ///< of `agentbox run`
    std::vector<std::string> environment;
    std::string folder;
    mode_t mask = 0;
    std::vector<int> ignored_signals;
    std::vector<int> numbers;
    void fields(auto& visit) { visit(arguments, environment, folder, mask, ignored_signals, numbers); }
};

struct Signal {
    int number = 0;
    void fields(auto& visit) { visit(number); }
};

/// The nested supervisor has suspended itself, as at Ctrl-Z.
struct Stopped {
    void fields(auto& /*visit*/) {}
};

/// No process of the nested sandbox is left.
struct Over {
    int exit_code = exit_code::refused;
    std::optional<std::string> refusal;
    void fields(auto& visit) { visit(exit_code, refusal); }
};

using Message =
    std::variant<Setup, Pause, Admission, Joined, Starting, Standing, Ended, Request, Signal, Stopped, Over>;

std::string encode(const Message& message);
/// Throws at anything but exactly one well-formed message.
Message decode(std::string_view bytes);

class Link : public MessageStream<Message, encode, decode> {
public:
    explicit Link(Fd socket) : MessageStream(std::move(socket), largest_message) {}

private:
    static constexpr size_t largest_message = size_t{16} << 20;
};

}  // namespace agentbox::nesting
