#pragma once

// What `run` and `exec` share: --json, --result and the exit code.

#include "cli/arguments.hpp"
#include "host/host.hpp"
#include "lifecycle/result.hpp"
#include "service/control/description.hpp"

namespace agentbox {

std::vector<CommandFlag> result_flags();

class ResultOutput {
public:
    explicit ResultOutput(const ParsedArguments& parsed);

    Result& result() { return result_; }
    /// Comes before the run, so that a bad path runs nothing. Gives the real path, if there is a file.
    std::optional<Path> open_file(const Host& host, const std::string& workspace);
    void refuse(const std::exception& error);
    /// Writes the result as the flags ask, and returns the exit code.
    int finish() const;

private:
    const ParsedArguments& parsed_;
    Result result_;
    Fd file_;
};

/// Runs the operands in a named sandbox or a pool, with no look at profiles or at the host.
int run_remotely(const service::Address& address, const ParsedArguments& parsed);

}  // namespace agentbox
