#pragma once

#include <string>
#include <vector>

namespace agentbox::audit {

/// The words with a shell's quotes where they need them.
std::string command_line(const std::vector<std::string>& words);
/// At most `most` bytes, cut between characters, and then how many more there were.
std::string shortened(std::string_view text, size_t most);

}  // namespace agentbox::audit
