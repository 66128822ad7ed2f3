#pragma once

#include "host/host.hpp"

namespace agentbox::gate {

/// Runs the caller's shell lines outside the sandbox.
class HostShell {
public:
    /// Folders within `untrusted` are dropped from PATH, and commands start in /, so that nothing
    /// the sandbox wrote is run by accident.
    HostShell(const Host& host, const std::vector<Path>& untrusted);

    /// Gives its output. Throws, with a text that completes "the command ...", if it fails, takes over
    /// 30 seconds or prints too much. Its stderr is dropped, because that might show a secret.
    std::string run(const std::string& line, std::string_view input) const;

private:
    pid_t spawn(const std::string& line, int input, int output) const;

    std::vector<std::string> environment_;
};

/// With symlinks resolved; nothing if it does not exist.
std::optional<Path> real_path(const Path& path);

}  // namespace agentbox::gate
