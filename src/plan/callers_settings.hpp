#pragma once

#include "plan/plan.hpp"

namespace agentbox {

/// Gives a finished plan the terminal type, time zone and locale of another caller. Returns false, and
/// changes nothing, where more than those would follow from that caller's environment.
bool adopt_callers_settings(Plan& plan, const Policy& policy, const Host& host, const Provisions& provisions);

}  // namespace agentbox
