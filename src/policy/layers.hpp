#pragma once

#include "policy/profile_file.hpp"

namespace agentbox {

struct BuiltinProfile {
    std::string_view name;
    std::string_view text;
};
const std::vector<BuiltinProfile>& builtin_profiles();
/// Whether it is one of the four built-in profiles that no installed one can take the place of.
bool is_level(std::string_view name);

/// Where profiles that are not built in come from. Policy makes no system calls of its own.
class ProfileStore {
public:
    virtual ~ProfileStore() = default;
    /// The installed profiles: each name with its file.
    virtual std::map<std::string, std::string> installed() const = 0;
    /// Throws if the file cannot be read or is too large.
    virtual std::string read(const std::string& path) const = 0;
};

/// Lays `profiles` (names or files) over `high` in order, then `flags` over those.
Policy build_policy(const ProfileStore& store, const std::vector<std::string>& profiles,
                    const std::vector<PlacedSetting>& flags);

}  // namespace agentbox
