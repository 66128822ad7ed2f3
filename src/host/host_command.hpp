#pragma once

#include <memory>

#include "host/host.hpp"
#include "sys/event_loop.hpp"

namespace agentbox {

/// A shell line that is running outside the sandbox. If it is destroyed first, all that it started is killed.
class HostCommand {
public:
    HostCommand(pid_t child, Fd output);
    HostCommand(const HostCommand&) = delete;
    ~HostCommand();

    /// Until `on_end` has been called.
    void watch(Poller& poller, const std::function<void()>& on_end);
    /// Completes "the command ...".
    const std::optional<std::string>& failure() const { return failure_; }
    const std::string& output() const { return output_; }

private:
    void read_output();
    void reap();

    pid_t child_;
    Fd process_;
    Fd pipe_;
    std::string output_;
    std::optional<std::string> failure_;
    bool has_ended_ = false;
};

/// Runs the caller's shell lines outside the sandbox. Their stderr is dropped, because it might show a
/// secret.
class HostShell {
public:
    /// Folders within `untrusted` are dropped from PATH, and commands start in /, so that nothing
    /// the sandbox wrote is run by accident.
    HostShell(const Host& host, const std::vector<Path>& untrusted);

    std::unique_ptr<HostCommand> start(const std::string& line, std::string_view input) const;
    /// Gives its output. Throws, with a text that completes "the command ...", if it fails, takes over
    /// 30 seconds or prints too much.
    std::string run(const std::string& line, std::string_view input) const;

private:
    pid_t spawn(const std::string& line, int input, int output) const;

    std::vector<std::string> environment_;
};

/// With symlinks resolved; nothing if it does not exist.
std::optional<Path> real_path(const Path& path);

/// A path that a shell line names within one of `folders`. It catches the plain case only: a line can
/// reach a file in ways that do not show in its words.
std::optional<Path> first_word_within(std::string line, const std::vector<Path>& folders, const Host& host);

}  // namespace agentbox
