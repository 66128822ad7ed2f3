#include "policy/net_changes.hpp"

#include "core/base/error.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr size_t most_rules = 4096;

bool is_same_pattern(const HostPattern& one, const HostPattern& other) {
    return one.host == other.host && one.is_wildcard == other.is_wildcard &&
           (one.range ? one.range->bits : 0) == (other.range ? other.range->bits : 0);
}

void erase_same(std::vector<NetworkRule>& rules, const NetworkRule& rule) {
    std::erase_if(rules, [&](const NetworkRule& each) {
        return is_same_pattern(each.hosts, rule.hosts) && each.port == rule.port &&
               each.scheme == rule.scheme && each.method == rule.method &&
               each.prefix.strict == rule.prefix.strict;
    });
}

void move_rule(const NetworkRule& rule, std::vector<NetworkRule>& from, std::vector<NetworkRule>& to) {
    erase_same(from, rule);
    erase_same(to, rule);
    if (to.size() >= most_rules) fail("the sandbox has {} such rules already; start a new one", most_rules);
    to.push_back(rule);
}

/// True if `deny` forbids all that `allow` would allow.
bool overrides(const NetworkRule& deny, const NetworkRule& allow) {
    const HostPattern& hosts = allow.hosts;
    const bool is_wider = hosts.is_wildcard
                              ? !deny.hosts.is_wildcard
                              : hosts.range && deny.hosts.range && hosts.range->bits < deny.hosts.range->bits;
    const bool covers_hosts =
        is_same_pattern(deny.hosts, hosts) || (!is_wider && deny.hosts.matches(hosts.host));
    return covers_hosts && (!deny.port || allow.allowed_ports() == std::vector{*deny.port}) &&
           (deny.method.empty() || deny.method == allow.method) && deny.denies_path(allow.prefix);
}

}  // namespace

void allow_from_now(NetworkPolicy& policy, const NetworkRule& rule) {
    move_rule(rule, policy.deny, policy.allow);
    for (const NetworkRule& deny : policy.deny) {
        if (overrides(deny, rule))
            fail("the deny rule '{}' from {} covers it; allow exactly that rule to take it back", deny.text,
                 deny.origin);
    }
    if (policy.mode == NetworkMode::none) policy.mode = NetworkMode::allowlist;
}

void deny_from_now(NetworkPolicy& policy, const NetworkRule& rule) {
    move_rule(rule, policy.allow, policy.deny);
}

bool must_cut(const NetworkRule& deny, const Endpoint& target) {
    return deny.hosts.matches(target.host) && deny.port.value_or(target.port) == target.port;
}

uint16_t require_port(std::string_view text) {
    const auto port = parse_port(text);
    if (!port) fail("'{}' is not a port; write a number from 1 to 65535", text);
    return *port;
}

PublishedPort parse_published_port(std::string_view text) {
    const size_t colon = text.find(':');
    const uint16_t on_host = require_port(text.substr(0, colon));
    return {on_host, colon == std::string_view::npos ? on_host : require_port(text.substr(colon + 1))};
}

}  // namespace agentbox
