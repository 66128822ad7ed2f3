#pragma once

#include "backends/backend.hpp"

namespace agentbox {

const Backend& backend_for(const Policy& policy);

/// Plans for the isolation that `policy` names.
Plan make_plan(const Policy& policy, const Host& host, const std::string& id,
               const PlanAdditions& additions = {});

/// Returns at once, unless this binary was started to be a sandbox's or a guest's init.
void run_if_init(const std::vector<std::string>& arguments);

}  // namespace agentbox
