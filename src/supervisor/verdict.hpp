#pragma once

#include "core/protocol.hpp"
#include "lifecycle/result.hpp"
#include "limits/monitor.hpp"

namespace agentbox {

/// What the supervisor saw of a command's end.
struct Ending {
    std::optional<int> wait_status;
    std::optional<protocol::ExecFailed> exec_failure;
    std::optional<Reason> limit;    ///< the first one that ended the run
    std::optional<int> aborted_by;  ///< a signal that came before the command could get it
    // Limits that `exec` lowered for this command.
    bool broke_own_limit = false;
    bool reached_own_pids = false;
};

/// Adds to `limits_reached`, once.
void note_limit(std::string_view name, Result& result);

/// Sets the reason, exit code and signal, and says on stderr what the user needs to know.
void give_verdict(const Ending& ending, const Consumption& consumption, const Plan& plan,
                  const std::string& program, Result& result);

}  // namespace agentbox
