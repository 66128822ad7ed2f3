#include "packages/registries.hpp"

#include "core/base/error.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"
#include "sys/tokens.hpp"

namespace agentbox::packages {
namespace {

constexpr auto npos = std::string::npos;

constexpr std::pair<std::string_view, void (*)(Registries&)> managers[] = {
    {"apt", follow_apt},
    {"cargo", follow_cargo},
    {"conda", follow_conda},
    {"go", follow_go},
    {"huggingface", follow_huggingface},
    {"maven", follow_maven},
    {"npm", follow_npm},
    {"pypi", follow_pypi}};

RegistryLogin login_of(const Registry& registry, const Url& url) {
    if (const auto& pair = url.authority.user_info) {
        const size_t colon = pair->find(':');
        return RegistryLogin::basic(pair->substr(0, colon), colon == npos ? "" : pair->substr(colon + 1));
    }
    if (registry.login.secret.empty() && registry.netrc != nullptr) return registry.netrc->login_for(url);
    return registry.login;
}

std::string without_last_slash(std::string text) {
    if (text.ends_with('/')) text.pop_back();
    return text;
}

}  // namespace

/// The tool gets an address that leads nowhere. With none, it would ask the public registry for private
/// names.
std::string Registries::refuse(const Registry& registry, std::string_view why) {
    user.notices.push_back(fmt::format("a registry in {} is not followed, since {}", registry.origin, why));
    return "https://not-followed.invalid/";
}

std::string Registries::follow(const Registry& registry) {
    const std::string& address = registry.address;
    const bool is_local = address.find("://") == npos || address.starts_with("file:");
    if (is_local && address.find('@') == npos) return address;
    const auto url = Url::parse(address);
    if (!url || url->resource.find("//") != npos || url->resource.find("/./") != npos ||
        url->resource.find_first_of("?#*@ ") != npos || !UrlPath::parse(url->resource))
        return refuse(registry,
                      "its address is not a plain http or https URL; percent-encode it, and drop any query");
    const RegistryLogin login = login_of(registry, *url);
    // With a login beside it, such a part is the registry's id.
    if (login.secret.empty() && without_tokens(url->resource) != url->resource)
        return refuse(registry,
                      "its path seems to hold a token, which the gate cannot keep outside; use a login");

    const std::string site =
        fmt::format("{}://{}", name_of(url->scheme),
                    url->authority.port ? url->endpoint().str() : url->authority.host.in_url());
    const std::string path = without_last_slash(url->resource);
    const size_t slash = path.rfind('/');
    const bool is_index = slash != npos && contains(registry.index_names, path.substr(slash + 1));
    const std::string prefix = site + (is_index ? path.substr(0, slash) : path);

    Words downloads{"GET " + prefix, "HEAD " + prefix};
    for (const std::string& below : registry.posts)
        downloads.push_back(fmt::format("POST {}{}/{}", site, path, below));
    for (const std::string& text : downloads) {
        NetworkRule rule = NetworkRule::parse(text, registry.origin);
        const auto is_given = [&](const Credential& each) { return each.scope.text == text; };
        // Bound to the same rule, the token cannot publish even where another rule allows the request.
        if (!login.secret.empty() && !any_of(network_.credentials, is_given)) {
            network_.credentials.push_back({.name = site + path,
                                            .scope = rule,
                                            .allows_host = false,
                                            .source = {SecretSource::Kind::value, login.secret},
                                            .header = login.header,
                                            .sent_after = login.sent_after});
        }
        rule.may_be_private = true;
        const auto is_allowed = [&](const NetworkRule& each) {
            return each.text == text && each.may_be_private;
        };
        if (!any_of(network_.allow, is_allowed)) network_.allow.push_back(std::move(rule));
    }
    for (const std::string& below : registry.denied)
        network_.deny.push_back(NetworkRule::parse(fmt::format("{}/{}", prefix, below), registry.origin));
    return site + path + (address.ends_with('/') ? "/" : "");
}

void Registries::trust(const std::string& file) {
    // The gate reads the file of SSL_CERT_FILE in any case.
    if (file == user.variable("SSL_CERT_FILE")) return;
    const auto real = user.find(file);
    if (real && !contains(network_.ca_files, real->str())) network_.ca_files.push_back(real->str());
}

std::string Registries::write_in_home(const std::string& name, std::string content) {
    const Path file = Path(inside::own) / "packages" / name;
    additions_.files[file] = std::move(content);
    additions_.home_links[name] = file;
    return file.str();
}

void Registries::set(const std::string& variable, const std::string& value) {
    if (!value.empty()) additions_.environment[variable] = value;
}

Policy with_registries(Policy policy, const Host& host, PlanAdditions& additions) {
    if (policy.packages.managers.empty()) return policy;
    UserSettings user(policy, host);
    Registries registries(user, policy.network, additions);
    for (const auto& [name, follow] : managers) {
        if (contains(policy.packages.managers, name)) follow(registries);
    }
    for (const std::string& line : user.notices) notice(line);
    return policy;
}

}  // namespace agentbox::packages
