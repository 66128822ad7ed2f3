#pragma once

// Mistakes in how a profile was saved, which a TOML parser reports by symptom or does not survive.

#include <string>
#include <string_view>

namespace agentbox {

/// Of brackets in a value, and of parts in a dotted key.
constexpr size_t deepest_profile_nesting = 16;

/// Throws at another encoding than UTF-8, at CR as a line's end, and at a key with too many parts.
void check_profile_text(std::string_view text, const std::string& label);

/// What likely caused a syntax error on the numbered line, and how to mend it. Empty if nothing stands out.
std::string_view syntax_remedy(std::string_view text, size_t line_number);

}  // namespace agentbox
