#include "packages/logins.hpp"

#include <iomanip>
#include <sstream>

#include "packages/formats.hpp"
#include "sys/base64.hpp"

namespace agentbox::packages {

RegistryLogin RegistryLogin::basic(const std::string& user, const std::string& password) {
    if (user.empty() && password.empty()) return {};
    return {to_base64(user + ':' + password), "Basic "};
}

Netrc::Netrc(const std::vector<SettingsFile>& files, bool needs_scheme_for_http)
    : needs_scheme_for_http_(needs_scheme_for_http) {
    for (const SettingsFile& file : files) {
        std::istringstream words(fmt::to_string(fmt::join(read_lines(file), "\n")));
        machines_.emplace_back();
        for (std::string word; words >> word;) {
            if (word == "machine" || word == "default") machines_.emplace_back();
            if (word == "machine") words >> machines_.back().name;
            if (word == "login") words >> std::quoted(machines_.back().user);
            if (word == "password") words >> std::quoted(machines_.back().password);
        }
    }
}

Netrc Netrc::of_user(UserSettings& user) {
    const auto file = user.read_chosen({"$NETRC", "~/.netrc"});
    return file ? Netrc({*file}) : Netrc();
}

RegistryLogin Netrc::login_for(const Url& url) const {
    for (const Machine& machine : machines_) {
        const bool has_scheme = machine.name.find("://") != std::string::npos;
        const Scheme assumed = needs_scheme_for_http_ ? Scheme::https : url.scheme;
        const auto named =
            Url::parse(has_scheme ? machine.name : fmt::format("{}://{}", name_of(assumed), machine.name));
        if (!named || named->scheme != url.scheme || named->authority.host != url.authority.host) continue;
        if (named->authority.port && named->authority.port != url.endpoint().port) continue;
        if ((url.resource + '/').starts_with(named->resource))
            return RegistryLogin::basic(machine.user, machine.password);
    }
    return {};
}

}  // namespace agentbox::packages
