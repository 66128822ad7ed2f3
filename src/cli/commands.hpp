#pragma once

#include "cli/arguments.hpp"

namespace agentbox {

struct Command {
    std::string_view name;
    std::string_view summary;
    int (*main)(Arguments);
};

/// In the order of --help.
std::span<const Command> commands();

// Each takes the arguments after its name and returns the exit code. An Error becomes exit 125.
int run_main(Arguments arguments);
int profile_main(Arguments arguments);
int changes_main(Arguments arguments);
int doctor_main(Arguments arguments);
int start_main(Arguments arguments);
int exec_main(Arguments arguments);
int sh_main(Arguments arguments);
int cp_main(Arguments arguments);
int ps_main(Arguments arguments);
int stop_main(Arguments arguments);
int pool_main(Arguments arguments);
int mcp_main(Arguments arguments);
int why_main(Arguments arguments);
int net_main(Arguments arguments);
int audit_main(Arguments arguments);
int image_main(Arguments arguments);
int kernel_main(Arguments arguments);
int completion_main(Arguments arguments);

}  // namespace agentbox
