#pragma once

// Settings as a person would type them, which is how hints give them.

#include "policy/profile_file.hpp"

namespace agentbox {

constexpr const char* built_in_origin = "built-in";

/// The "FILE:LINE" or flag that set `key`, or that added `item` to it.
std::string origin_of(const Policy& policy, const std::string& key, const std::string& item = {});

/// One flag of the option table, with its argument if it takes one.
struct FlagUse {
    std::string name;
    std::string argument;

    /// Safe to paste into a shell, whatever the argument holds.
    std::string str() const;
    /// The inverse of `str`. Gives nothing for other text, such as a hint in prose.
    static std::optional<FlagUse> parse(std::string_view text);
    /// Throws for a flag that the table lacks.
    Setting setting() const;

    bool operator==(const FlagUse&) const = default;
};

/// `policy` with these flags after all its own. Throws as the command line would.
Policy with_flags(Policy policy, const std::vector<FlagUse>& flags);

}  // namespace agentbox
