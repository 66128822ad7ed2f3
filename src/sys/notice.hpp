#pragma once

#include <string_view>

namespace agentbox {

/// Writes one line to stderr behind "agentbox: ", with control characters made visible.
void notice(std::string_view message);

}  // namespace agentbox
