#include "policy/login_decision.hpp"

#include <fmt/format.h>

#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr size_t longest_shown_path = 200;

bool any_allows(const std::vector<NetworkRule>& rules, const WebRequest& request) {
    return any_of(rules, [&](const NetworkRule& rule) {
        return rule.allows(request.target, request.scheme, request.method, request.resource);
    });
}

/// One service often answers under several of its names, and some take parameters from the query of a GET.
bool may_ask_for_tokens(const Login& login, const WebRequest& request) {
    const auto path = UrlPath::parse(request.resource);
    if (!path || login.token_url.denies_path(*path)) return true;
    constexpr std::string_view parameter = "grant_type";
    std::string query = lower_case(request.resource);
    for (const char letter : parameter)
        query = replaced(query, fmt::format("%{:02x}", static_cast<int>(letter)), {&letter, 1});
    return query.find(parameter) != std::string::npos;
}

}  // namespace

bool is_request_to(const NetworkRule& endpoint, const WebRequest& request) {
    const auto path = UrlPath::parse(request.resource);
    return endpoint.allows(request.target, request.scheme, request.method, request.resource) && path &&
           path->strict == endpoint.prefix.strict && request.resource.find('?') == std::string::npos;
}

const Login* login_at_endpoint(const std::vector<Login>& logins, const WebRequest& request) {
    for (const Login& login : logins) {
        if (is_request_to(login.token_url, request) ||
            (login.revoke_url && is_request_to(*login.revoke_url, request)))
            return &login;
    }
    return nullptr;
}

bool gets_access_token(const Login& login, const WebRequest& request) {
    return any_allows(login.api, request);
}

Objection judge_for_logins(const std::vector<Login>& logins, const WebRequest& request) {
    if (login_at_endpoint(logins, request) != nullptr) return std::nullopt;
    const auto refusal = [&](std::string reason, std::string hint) {
        const std::string path = request.resource.substr(0, request.resource.find('?'));
        return Refusal{
            fmt::format("{} {}://{}{}", request.method.substr(0, longest_shown_path), name_of(request.scheme),
                        request.target.str(), path.substr(0, longest_shown_path)),
            std::move(reason), std::move(hint)};
    };
    const auto is_for_host = [&](const NetworkRule& rule) {
        return rule.hosts.matches(request.target.host) && contains(rule.allowed_ports(), request.target.port);
    };
    const Login* owner = nullptr;
    bool is_listed = false;
    for (const Login& login : logins) {
        if (!any_of(login.rules(), is_for_host)) continue;
        if (may_ask_for_tokens(login, request)) {
            return refusal(fmt::format("its answer could hold the tokens of the login {}", login.name),
                           "ask for tokens with a POST to " + login.token_url.text);
        }
        owner = &login;
        is_listed |= any_allows(login.api, request) || any_allows(login.open, request);
    }
    if (owner == nullptr || is_listed) return std::nullopt;
    return refusal(fmt::format("this host takes only the requests that the login {} lists", owner->name),
                   "add it to that login's api or open; see agentbox-credentials(7)");
}

}  // namespace agentbox
