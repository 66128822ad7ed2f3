#pragma once

#include "mcp/command.hpp"

namespace agentbox::mcp {

/// A bash for one line, which starts where the last one stopped. With `saves`, the next starts where this one
/// stops.
///
/// No one bash lives on, because then the audit log, the deny patterns and the limits would see one command
/// in place of each line, and a line that hangs could not be killed without losing the shell.
Errand shell_errand(const std::string& line, const std::string& sandbox, bool saves);

}  // namespace agentbox::mcp
