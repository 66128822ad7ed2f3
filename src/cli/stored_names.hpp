#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace agentbox {

/// The names of the user's things that a flag or a command takes, such as the profiles for "--profile".
std::vector<std::string> stored_names_for(std::string_view taker);

}  // namespace agentbox
