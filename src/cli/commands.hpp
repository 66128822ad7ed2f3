#pragma once

#include "cli/arguments.hpp"

namespace agentbox {

// Each takes the arguments after its name and returns the exit code. An Error becomes exit 125.
int run_main(Arguments arguments);
int profile_main(Arguments arguments);
int changes_main(Arguments arguments);
int doctor_main(Arguments arguments);

}  // namespace agentbox
