#pragma once

#include "supervisor/head_start.hpp"
#include "supervisor/supervisor.hpp"

namespace agentbox {

/// A workload throws this to have another sandbox, planned anew.
class StartOver : public std::exception {};

/// Makes a sandbox for `workload`, falls back where the host turns out to lack something, and destroys it.
/// Corrects `host`. `label` is what kept changes are listed under. `result` has the sandbox's id, and gets
/// what the plan says of it. `late_notices` gets what is said after this process has been killed.
/// Call with all signals blocked.
void launch(const Policy& policy, Host& host, AuditTrail& audit, const std::vector<std::string>& label,
            Workload& workload, Result& result, HeadStart head_start = {}, int late_notices = STDERR_FILENO);

/// Makes `result` say that the command never ran.
void set_refused(Result& result, const std::exception& error);
/// For a failure of our own once the command may have run. That is no refusal, since a caller who is told
/// that the command never ran may run it again. Gives the message.
const std::string& set_abandoned(Result& result, const std::exception& error);

}  // namespace agentbox
