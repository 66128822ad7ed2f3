#pragma once

// The settings files of other programs. A name that ends in .toml is TOML, and any other JSON with comments.

#include <string>
#include <string_view>

namespace boost::json {
class object;
}

namespace agentbox {

/// Empty text is an empty table. A TOML date becomes a string. Throws without quoting the text.
boost::json::object parse_settings(std::string_view name, std::string_view text);
void check_settings_text(std::string_view name, std::string_view text);
std::string write_settings(std::string_view name, const boost::json::object& settings);

}  // namespace agentbox
