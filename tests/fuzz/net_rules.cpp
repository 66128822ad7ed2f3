// Network rules, and the names, addresses and URLs that the sandbox holds against them.

#include "policy/net_decision.hpp"
#include "sys/text.hpp"
#include "target.hpp"

namespace agentbox::fuzz {
namespace {

void check_host(const HostName& host) {
    for (const std::string& spelling : {host.str(), host.in_url()}) {
        const auto again = HostName::parse(spelling);
        require(again && again->str() == host.str(), "a host has one normal form");
    }
    require(host.str().find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.:") == std::string::npos,
            "a host holds nothing that a header or a shell would read");
    require(!host.is_below(host), "a name is not below itself");
    if (const auto address = host.fixed_address(); address && host.is_loopback())
        require(reserved_range_of(*address).has_value(), "loopback is never public");
}

void check_address(std::string_view text) {
    if (const auto host = HostName::parse(text)) check_host(*host);
    if (const auto address = IpAddress::parse(text))
        require(IpAddress::parse(address->str()) == address, "an address reads back as it is shown");
    if (const auto range = AddressRange::parse(text))
        require(range->bits <= AddressRange::single && range->contains(range->base),
                "a range holds its base");
}

void check_url(std::string_view text) {
    const auto url = Url::parse(text);
    if (!url) return;
    const Endpoint endpoint = url->endpoint();
    check_host(endpoint.host);
    require(endpoint.port != 0 && url->resource.starts_with('/'), "a URL has a port and a path");
    const auto again =
        Url::parse(fmt::format("{}://{}{}", name_of(url->scheme), endpoint.str(), url->resource));
    require(again && again->endpoint() == endpoint && again->resource == url->resource,
            "a URL reads back as it is passed on");

    const auto path = UrlPath::parse(url->resource);
    if (!path) return;
    for (const auto& reading : {path->strict, path->loose}) {
        for (std::string segment : reading) {
            std::replace(segment.begin(), segment.end(), '\\', '/');
            require(!contains(split(segment, '/'), ".."), "a decoded path never climbs");
        }
    }
}

/// The rule that a hint of the form `--allow-net RULE` names.
std::optional<std::string> hinted_rule(std::string_view hint) {
    constexpr std::string_view flag = "--allow-net ";
    if (!hint.starts_with(flag)) return std::nullopt;
    hint.remove_prefix(flag.size());
    const bool is_quoted = hint.starts_with('\'');
    if (is_quoted) hint = hint.substr(1, hint.size() - 2);
    require(hint.find_first_of(is_quoted ? "'\n" : "'\"\\ \n;&|<>()$`*?[]{}!#") == std::string_view::npos,
            "a hint is one word to a shell");
    return std::string(hint);
}

/// A rule on the first line, and a URL on the second. Nothing is dialled.
void check_rule(std::string_view input) {
    const std::string_view written = take_line(input);
    const auto rule = accepted([&] { return NetworkRule::parse(written); });
    const auto url = Url::parse(input);
    if (!rule || !url) return;
    const WebRequest request{url->endpoint(), url->scheme, "GET", url->resource};

    NetworkPolicy policy{.mode = NetworkMode::allowlist, .allow = {NetworkRule::parse(rule->text)}};
    if (const Objection refusal = NetworkJudge(policy).judge_request(request)) {
        const auto hinted = hinted_rule(refusal->hint);
        if (!hinted) return;
        const auto remedy = accepted([&] { return NetworkRule::parse(*hinted); });
        require(remedy.has_value(), "a hint is a valid rule");
        if (remedy) policy.allow.push_back(*remedy);
        require(!NetworkJudge(policy).judge_request(request), "following a hint allows the request");
        return;
    }
    require(rule->hosts.matches(request.target.host) && contains(rule->allowed_ports(), request.target.port),
            "a rule allows only its own hosts and ports");
    policy.deny = policy.allow;
    require(NetworkJudge(policy).judge_request(request).has_value(), "a deny beats the same allow");
    policy = {.mode = NetworkMode::none, .allow = {*rule}};
    require(NetworkJudge(policy).judge_request(request).has_value(), "no network means none");
}

const Target address("address", check_address);
const Target url("url", check_url);
const Target rule("net_rule", check_rule);

}  // namespace
}  // namespace agentbox::fuzz
