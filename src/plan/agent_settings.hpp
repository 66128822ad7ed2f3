#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "policy/agent.hpp"

namespace agentbox {

struct CopiedSettings {
    std::string text;
    std::vector<std::string> secrets;  ///< the dotted keys that lost their value, or a part of it
};

/// What an agent gets of the user's `text`, which came from the file `name`. Throws if that is malformed.
CopiedSettings copy_settings(const SettingsFile& file, std::string_view name, std::string_view text,
                             bool hides_secrets);

}  // namespace agentbox
