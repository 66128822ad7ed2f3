#pragma once

#include "lifecycle/result.hpp"
#include "service/control/start.hpp"

namespace agentbox::mcp {

struct Errand {
    std::vector<std::string> command;
    std::string input;
    std::optional<Duration> timeout;  ///< the policy's is the default and the most
};

/// The one sandbox of a server: a named one that is tied to this process. Any thread may use it.
class ServedSandbox {
public:
    /// Forks, so it comes before any thread. Throws.
    ServedSandbox(Policy policy, const Host& host);

    const Policy& policy() const { return policy_; }
    /// agentbox's copy inside.
    const std::string& own_program() const { return own_program_; }

    /// Blocks, and kills the command once `cancelled` is readable. The result holds the output. Throws.
    Result run(const Errand& errand, int cancelled) const;
    Fd open_files() const;
    /// If the session ends in order.
    OnExit fate_of_changes() const;
    /// Returns the exit code when nothing is left. Work that was cut short is always kept.
    int stop(bool is_cut_short);

private:
    Policy policy_;
    std::string name_;
    std::string own_program_;
    service::StartedSandbox started_;
};

}  // namespace agentbox::mcp
