#pragma once

// What other processes can ask of a named sandbox or a pool. Each call makes its own connection, and any
// thread may make one.

#include "policy/profile_file.hpp"
#include "service/control/description.hpp"
#include "stdio/signals.hpp"
#include "stdio/streams.hpp"

namespace agentbox::service {

/// One command for a named sandbox or a pool.
struct Call {
    std::vector<std::string> command;
    /// Over the policy, for this command: limits.timeout, limits.output, workspace.chdir and environment.*.
    /// A pool also takes workspace.on_exit and workspace.export. Any other must change nothing.
    std::vector<PlacedSetting> settings;
    std::vector<std::string> profiles;  ///< only the one that is in force may be named
    /// With `capture`, and `input` set or `pass_stdin` off, the standard streams are not touched.
    StreamChoice streams;
    const SignalInbox* signals = nullptr;  ///< to be passed on, and with them our umask and the like
    int cancel = -1;                       ///< once readable, the command and its processes are killed
    std::function<void(std::string_view line)> on_notice;  ///< by default, and from a pool, to stderr
    std::optional<Path> result_file;  ///< where the caller will write the result, which the command must not
    std::function<void()> on_turn;    ///< each time that it has woken; may take what the result has captured
    std::map<std::string, std::string> variables;  ///< for a named sandbox's command
    /// A pipe's write end, which the command gets in the place of stdin, to tell the caller something.
    int back_channel = -1;
    bool explains_files = false;  ///< say which of the paths in the command's errors are kept from it
};

/// Runs the command to its end, and fills `result`, of which only `is_reported` is read. Throws if the
/// sandbox or pool cannot be reached: Unavailable if it is gone or ending. A refusal is a result, with a
/// notice.
void call(const Address& address, const Call& call, Result& result);

/// Those that are alive, by name.
std::vector<Description> list(Kind kind);
/// The live sandbox with this name, id or unique prefix of an id.
std::optional<Description> find_sandbox(const std::string& name_or_id);
/// Its path on the host, or nothing if nobody has that name. Throws if it cannot say.
std::string workspace_of(const Address& address);

/// A stream socket whose other end has been given to the sandbox's `ChangeTracker::serve`. Throws.
Fd open_files(const std::string& name);

/// Returns when nothing is left, with the exit code: 123 if changes could not be brought out. `settings`
/// may hold workspace.on_exit and workspace.export. Notices go to stderr. Throws.
int stop(const Address& address, const std::vector<PlacedSetting>& settings = {}, Result* report = nullptr);

}  // namespace agentbox::service
