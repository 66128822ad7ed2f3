#include "policy/net_decision.hpp"

#include <fmt/format.h>

#include "policy/login_decision.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

bool is_web_port(uint16_t port) {
    return port == http_port || port == https_port;
}

bool opens(const NetworkRule& allow, const Endpoint& target) {
    return allow.hosts.matches(target.host) && contains(allow.allowed_ports(), target.port);
}

/// A hint gets pasted into a shell. What goes in here is a rule, or is built from normal forms.
std::string quoted(const std::string& word) {
    return word.find_first_of(" []*") == std::string::npos ? word : '\'' + word + '\'';
}

Refusal denied_by(const NetworkRule& rule, std::string target) {
    return {std::move(target),
            fmt::format("the deny rule {} from {} covers it", quoted(rule.text), rule.origin),
            "remove --deny-net " + quoted(rule.text), true};
}

std::string hint_for(const Endpoint& target) {
    if (target.host == HostName::parse("localhost")) return fmt::format("--host-port {}", target.port);
    return "--allow-net " + quoted(is_web_port(target.port) ? target.host.in_url() : target.str());
}

/// "METHOD URL" with no query, in characters that are safe inside a shell's single quotes.
std::string as_rule(const WebRequest& request, const std::optional<UrlPath>& path) {
    constexpr size_t longest = 400;
    constexpr size_t longest_method = 20;
    const bool usual_port = request.target.port == default_port(request.scheme);
    const bool usual_method = request.method.size() <= longest_method &&
                              !any_of(request.method, [](char c) { return c < 'A' || c > 'Z'; });
    std::string text =
        fmt::format("{}{}://{}", usual_method ? request.method + ' ' : "", name_of(request.scheme),
                    usual_port ? request.target.host.in_url() : request.target.str());
    for (const std::string& segment : path.value_or(UrlPath()).strict) {
        const std::string encoded = percent_encoded(segment);
        if (segment.empty() || text.size() + encoded.size() > longest) break;
        text += '/' + encoded;
    }
    return text;
}

}  // namespace

bool covers(const NetworkRule& deny, const Endpoint& target) {
    return deny.hosts.matches(target.host) && deny.port.value_or(target.port) == target.port;
}

bool matches(const NetworkRule& allow, const WebRequest& request) {
    return allow.allows(request.target, request.scheme, request.method, request.resource);
}

NetworkJudge::NetworkJudge(const NetworkPolicy& policy, bool may_ask)
    : policy_(policy), may_ask_(may_ask && policy.mode != NetworkMode::none) {
    reread_rules();
}

void NetworkJudge::reread_rules() {
    allow_ = policy_.allow;
    for (const Credential& credential : policy_.credentials) {
        if (credential.allows_host) allow_.push_back(credential.scope);
    }
    for (const Login& login : policy_.logins) {
        for (NetworkRule& rule : login.rules()) allow_.push_back(std::move(rule));
    }
    for (const uint16_t port : policy_.host_ports)
        allow_.push_back(NetworkRule::parse(fmt::format("localhost:{}", port)));
    if (policy_.mode == NetworkMode::none) allow_.clear();
}

bool NetworkJudge::is_public_web(const Endpoint& target) const {
    // The user's own registry may have a private address, which is open only to its own rules.
    const auto is_own_registry = [&](const NetworkRule& rule) {
        return rule.may_be_private && opens(rule, target);
    };
    return policy_.mode == NetworkMode::any_public && is_web_port(target.port) &&
           !any_of(allow_, is_own_registry);
}

bool NetworkJudge::has_credential(const Endpoint& target) const {
    return any_of(policy_.credentials, [&](const Credential& each) { return opens(each.scope, target); }) ||
           has_login(target);
}

bool NetworkJudge::has_login(const Endpoint& target) const {
    return any_of(policy_.logins, [&](const Login& login) {
        return any_of(login.rules(), [&](const NetworkRule& rule) { return opens(rule, target); });
    });
}

bool NetworkJudge::has_rule_for(const Endpoint& target) const {
    return any_of(allow_, [&](const NetworkRule& rule) { return opens(rule, target); }) ||
           contains(approved_, target);
}

bool NetworkJudge::may_ask_about(const Endpoint& target) const {
    const auto forbids = [&](const NetworkRule& rule) {
        return covers(rule, target) && !rule.looks_at_requests();
    };
    if (!may_ask_ || target.port == 0 || !judge_connection(target) || any_of(policy_.deny, forbids))
        return false;
    // A name is not looked up before it is allowed, since the look-up itself would carry data out.
    const auto pinned = pinned_address(target.host);
    const auto address = pinned ? pinned : target.host.fixed_address();
    return !address || !judge_address(target, *address, {});
}

Objection NetworkJudge::judge_name(const HostName& name, uint16_t likely_port) const {
    for (const NetworkRule& rule : policy_.deny) {
        if (rule.hosts.matches(name) && !rule.port && !rule.looks_at_requests())
            return denied_by(rule, name.str());
    }
    if (!ports_of(name).empty()) return std::nullopt;
    return Refusal{name.str(),
                   is_web_port(likely_port)
                       ? "no rule allows this name (for a port other than 80 and 443, add :PORT)"
                       : "no rule allows this name",
                   hint_for({name, likely_port})};
}

Objection NetworkJudge::judge_connection(const Endpoint& target) const {
    for (const NetworkRule& rule : policy_.deny) {
        if (covers(rule, target) && !rule.looks_at_requests()) return denied_by(rule, target.str());
    }
    if (is_public_web(target) || has_rule_for(target)) return std::nullopt;
    return lacks_rule(target);
}

/// Where a secret is for another port of the host, an allow rule alone would send the server a placeholder.
Refusal NetworkJudge::lacks_rule(const Endpoint& target) const {
    constexpr uint16_t first_user_port = 1024;  // those below belong to other protocols, such as ssh
    const bool may_be_api = target.port == https_port || target.port >= first_user_port;
    std::vector<std::string> flags;
    for (const Credential& each : policy_.credentials) {
        if (!may_be_api || !each.allows_host || each.sent_after || !each.scope.hosts.matches(target.host))
            continue;
        const bool is_plain = each.scope.scheme == Scheme::http && target.port != https_port;
        const std::string flag =
            "--secret " + quoted(fmt::format("{}@{}{}", each.name, is_plain ? "http://" : "", target.str()));
        if (!contains(flags, flag)) flags.push_back(flag);
    }
    if (flags.empty()) return {target.str(), "no rule allows it", hint_for(target)};
    return {target.str(), "the secret for this host is for another port",
            fmt::format("{}", fmt::join(flags, " "))};
}

Objection NetworkJudge::judge_request(const WebRequest& request) const {
    const Endpoint& target = request.target;
    if (auto refusal = judge_connection(target)) return refusal;
    const auto path = UrlPath::parse(request.resource);
    const auto unclear = [&] {
        return Refusal{as_rule(request, path),
                       "its path is malformed or holds '..', so no rule on paths can judge it",
                       "send a plain, percent-encoded path"};
    };

    for (const NetworkRule& rule : policy_.deny) {
        if (!covers(rule, target)) continue;
        if (!rule.method.empty() && lower_case(rule.method) != lower_case(request.method)) continue;
        if (!path) return unclear();
        if (rule.denies_path(*path)) return denied_by(rule, as_rule(request, path));
    }
    if (auto refusal = judge_for_logins(policy_.logins, request)) return refusal;
    const auto allows = [&](const NetworkRule& rule) { return matches(rule, request); };
    if (is_public_web(target) || contains(approved_, target) || any_of(allow_, allows)) return std::nullopt;
    if (!path) return unclear();
    const std::string wanted = as_rule(request, path);
    return Refusal{wanted, "no rule allows this scheme, method and path", "--allow-net " + quoted(wanted)};
}

Objection NetworkJudge::judge_address(const Endpoint& target, const IpAddress& address,
                                      const std::vector<IpAddress>& own) const {
    const Endpoint dialled{HostName(address), target.port};
    for (const NetworkRule& rule : policy_.deny) {
        // A rule on the paths of an address cannot be applied to requests that go by a name.
        const bool left_to_requests = rule.looks_at_requests() && covers(rule, target);
        if (covers(rule, dialled) && !left_to_requests) return denied_by(rule, target.str());
    }
    auto reserved = reserved_range_of(address);
    if (!reserved && contains(own, address)) reserved = ReservedRange{{address}, "local"};
    if (!reserved || pinned_address(target.host) == address) return std::nullopt;

    const auto is_own_registry = [&](const NetworkRule& rule) {
        return rule.may_be_private && opens(rule, target);
    };
    if (reserved->kind != "metadata" && reserved->kind != "link-local" && any_of(allow_, is_own_registry))
        return std::nullopt;

    // A grant is explicit if it lies within the reserved range: 0.0.0.0/0 does not open 10.0.0.0/8.
    // One that is narrowed to some requests holds only where the target is that address itself.
    const bool is_localhost = target.host.str() == "localhost" && address.is_loopback();
    const bool by_address = is_localhost || target.host == dialled.host;
    const auto grants = [&](const NetworkRule& rule) {
        if (is_localhost && rule.hosts.host.str() == "localhost") return opens(rule, target);  // ::1 too
        return opens(rule, dialled) && rule.hosts.range && rule.hosts.range->bits >= reserved->range.bits &&
               (by_address || !rule.scheme);
    };
    if (any_of(by_address ? allow_ : policy_.allow, grants)) return std::nullopt;
    return Refusal{
        target.str(),
        fmt::format("{} is a {} address, which needs a grant of its own", address.str(), reserved->kind),
        by_address ? hint_for(dialled) : fmt::format("--resolve {}={}", target.host.str(), address.str())};
}

bool NetworkJudge::restricts_requests(const Endpoint& target) const {
    const auto opens_whole = [&](const NetworkRule& rule) {
        // An https:// rule needs no look inside TLS: what comes in clear text is judged anyway.
        return opens(rule, target) && !rule.looks_at_requests() && rule.scheme != Scheme::http;
    };
    return any_of(policy_.deny, [&](const NetworkRule& rule) { return covers(rule, target); }) ||
           has_login(target) ||
           !(is_public_web(target) || contains(approved_, target) || any_of(allow_, opens_whole));
}

Handling NetworkJudge::handling_of(const Endpoint& target) const {
    if (restricts_requests(target) || has_credential(target)) return {.open_tls = true};
    if (target.host == HostName::parse("localhost") && contains(policy_.host_ports, target.port))
        return {.any_protocol = true, .forward_only = true};
    return {.open_tls = policy_.limits.counts_requests(),
            .any_protocol = (contains(approved_, target) && !is_web_port(target.port)) ||
                            any_of(allow_, [&](const NetworkRule& rule) {
                                return opens(rule, target) && !rule.web_only;
                            })};
}

bool NetworkJudge::may_open_tls() const {
    const auto is_narrow = [](const NetworkRule& rule) { return rule.looks_at_requests(); };
    return allows_anything() &&
           (!policy_.credentials.empty() || !policy_.logins.empty() || policy_.limits.counts_requests() ||
            any_of(allow_, is_narrow) || any_of(policy_.deny, is_narrow));
}

bool NetworkJudge::allows_anything() const {
    return policy_.mode == NetworkMode::any_public || !allow_.empty() || may_ask_;
}

std::vector<uint16_t> NetworkJudge::ports_of(const HostName& name) const {
    std::vector<uint16_t> ports;
    if (policy_.mode == NetworkMode::any_public) ports = {http_port, https_port};
    for (const NetworkRule& rule : allow_) {
        if (!rule.hosts.matches(name)) continue;
        for (const uint16_t port : rule.allowed_ports()) {
            if (!contains(ports, port)) ports.push_back(port);
        }
    }
    for (const Endpoint& target : approved_) {
        if (target.host == name && !contains(ports, target.port)) ports.push_back(target.port);
    }
    return ports;
}

std::optional<IpAddress> NetworkJudge::pinned_address(const HostName& name) const {
    std::optional<IpAddress> address;
    for (const PinnedName& pin : policy_.pins) {
        if (pin.names.matches(name)) address = pin.address;  // a later layer wins
    }
    return address;
}

}  // namespace agentbox
