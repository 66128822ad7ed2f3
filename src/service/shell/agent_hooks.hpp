#pragma once

// What agents expect of a shell beyond running a line. Each exchanges something with its shell through the
// host's files or output, and would trust what a command put there.

#include <map>

#include "host/host.hpp"

namespace agentbox::service {

/// A shell's arguments as they are to run inside.
struct ShellCommand {
    std::vector<std::string> arguments;
    std::map<std::string, std::string> variables;
    /// The host's file in which the agent awaits the last working folder. The command prints that to its
    /// stdin.
    std::optional<Path> folder_file;
};

/// Whether Claude Code has put us before its command, which then comes as one argument with no -c.
bool is_claude_prefix(const Host& host);
/// goose asks a login shell for PATH, and from then on looks for its shell there, on the host.
bool asks_for_hosts_path(const std::vector<std::string>& arguments);

ShellCommand adapt_to_agent(std::vector<std::string> arguments, const Host& host);

/// The folder in what the command printed, if the agent may go there: a real one, in the project.
std::optional<Path> check_last_folder(std::string_view printed, const Path& project, const Host& host);
void write_folder_file(const Path& file, const Path& folder);

}  // namespace agentbox::service
