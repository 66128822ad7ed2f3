#pragma once

#include "approval/approver.hpp"

namespace agentbox {

/// Asks the person at the controlling terminal. The caller keeps the sandbox's output and input away from
/// it until the result is destroyed.
std::unique_ptr<Asking> start_prompt(const Question& question, const Limit<Duration>& timeout,
                                     const Host& host);

}  // namespace agentbox
