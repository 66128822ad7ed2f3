#pragma once

#include "packages/user_settings.hpp"

namespace agentbox::packages {

/// A header that the gate adds to each download from one registry.
struct RegistryLogin {
    std::string secret;  ///< empty: there is no login
    std::string sent_after;
    std::string header = "Authorization";

    static RegistryLogin bearer(const std::string& token) { return {token, "Bearer "}; }
    static RegistryLogin basic(const std::string& user, const std::string& password);
};

/// The logins of a .netrc file, or of apt's auth.conf, whose machines may have a scheme, a port and a path.
class Netrc {
public:
    Netrc() = default;
    /// With `needs_scheme_for_http`, as in apt, a machine that has no scheme is for https alone.
    explicit Netrc(const std::vector<SettingsFile>& files, bool needs_scheme_for_http = false);
    /// That of the home folder.
    static Netrc of_user(UserSettings& user);

    /// A `default` entry is never used, since it would send one password to every registry.
    RegistryLogin login_for(const Url& url) const;

private:
    struct Machine {
        std::string name;
        std::string user;
        std::string password;
    };
    std::vector<Machine> machines_;
    bool needs_scheme_for_http_ = false;
};

}  // namespace agentbox::packages
