#pragma once

#include "cli/arguments.hpp"

namespace agentbox {

/// Whether we were started by one of the links that stand in for a shell.
bool is_shell_link(std::string_view program);
/// Takes the whole command line, none of which is an option of ours.
int shell_link_main(Arguments words);

}  // namespace agentbox
