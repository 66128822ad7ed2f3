#pragma once

// Which escape sequences reach the caller's terminal. Each function gives the bytes to write, or none.

#include <string>
#include <string_view>

namespace agentbox {

/// ESC, `intermediates`, `final`.
std::string allowed_escape(std::string_view intermediates, char final);
/// CSI, `body`, `final`.
std::string allowed_control(std::string_view body, char final);
/// OSC, `body`, `terminator`. The body holds no control character.
std::string allowed_command(std::string_view body, std::string_view terminator);

}  // namespace agentbox
