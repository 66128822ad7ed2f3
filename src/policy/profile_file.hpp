#pragma once

#include "policy/option.hpp"

namespace agentbox {

constexpr int profile_format_version = 1;
constexpr size_t largest_profile_bytes = size_t{1} << 20;

struct PlacedSetting {
    Setting setting;
    Origin origin;
};

/// One TOML file, checked against the option table but not yet applied.
struct ProfileFile {
    std::string description;
    std::string extends;
    Origin extends_origin;
    std::vector<PlacedSetting> settings;
};

/// `label` names the file in errors.
ProfileFile parse_profile(std::string_view text, const std::string& label);

/// One value, on one line.
std::string to_toml(const Value& value);
/// The policy as a profile that, laid over `high`, gives the same policy.
std::string to_toml(const Policy& policy);

}  // namespace agentbox
