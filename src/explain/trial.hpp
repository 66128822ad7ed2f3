#pragma once

#include "host/host.hpp"
#include "lifecycle/result.hpp"
#include "policy/policy.hpp"

namespace agentbox {

/// What learning needs to know of one traced run.
struct Trial {
    int exit_code = exit_code::refused;
    std::optional<std::string> refusal;  ///< why the command never ran
    std::vector<Denial> denials;
    std::vector<Path> files_read;  ///< inside; programs count
    bool has_all_files = true;
    std::string last_output;
};

/// Runs the command with no input, keeps none of its changes to a copied workspace, and asks nobody.
Trial run_trial(Policy policy, const Host& host, const std::vector<std::string>& command);

}  // namespace agentbox
