#pragma once

#include <optional>
#include <string>
#include <vector>

#include "host/host.hpp"
#include "plan/resolve.hpp"
#include "policy/data_table.hpp"
#include "policy/policy.hpp"

namespace agentbox::packages {

using Words = std::vector<std::string>;

struct SettingsFile {
    Path path;
    std::string text;
};

/// The caller's variables and files. It gives no file that a project or a sandbox could have written, since
/// what these say opens the gate and directs a token.
class UserSettings {
public:
    UserSettings(const Policy& policy, const Host& host);

    const std::map<std::string, std::string>& variables() const { return host_.environment; }
    /// Empty if it is not set.
    std::string variable(const std::string& name) const { return host_.variable(name); }
    /// The first of `names` that is set.
    std::string any_variable(const Words& names) const;
    /// Gives each ${NAME} its value. Maven has "env." as a `mark` before the name.
    std::string with_variables(const std::string& text, const std::string& mark = {}) const;

    /// Each of `places` starts with "/", "~" or "$NAME", and its last part may be a glob. Those that cite an
    /// unset variable or are missing are passed over.
    std::vector<SettingsFile> read_all(const Words& places);
    /// Only the first that names a path, whether or not that exists.
    std::optional<SettingsFile> read_chosen(const Words& places);
    /// The real path of an existing file.
    std::optional<Path> find(const std::string& place);

    std::vector<std::string> notices;

private:
    std::optional<Path> expand(const std::string& place) const;
    bool is_users_own(const Path& named, const Resolved& found);

    const Host& host_;
    std::vector<Path> untrusted_;
};

}  // namespace agentbox::packages
