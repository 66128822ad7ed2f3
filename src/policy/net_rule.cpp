#include "policy/net_rule.hpp"

#include "core/base/error.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr auto npos = std::string_view::npos;

void read_host_and_port(NetworkRule& rule, std::string_view text) {
    // An IPv6 address has colons of its own: a port follows it only after a bracket or a prefix length.
    const size_t colon = text.rfind(':');
    const bool has_port = colon != npos && (colon == text.find(':') || text.find_first_of("]/") < colon);
    rule.hosts = HostPattern::parse(text.substr(0, has_port ? colon : npos));
    if (!has_port) return;
    rule.port = parse_port(text.substr(colon + 1));
    if (!rule.port) fail("'{}' does not end in a port; write a number from 1 to 65535", text);
}

void read_url(NetworkRule& rule, std::string_view text) {
    const size_t blank = text.find(' ');
    if (blank < text.find("://")) {
        rule.method = text.substr(0, blank);
        if (rule.method.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ-") != npos)
            fail("'{}' is not a method; write one in capitals, as in 'GET https://host/path'", rule.method);
        text = trim(text.substr(blank));
    }
    const size_t separator = text.find("://");
    const std::string scheme = lower_case(text.substr(0, separator));
    if (scheme != "http" && scheme != "https")
        fail("'{}' is neither an http nor an https URL; for another protocol write HOST:PORT", text);
    rule.scheme = scheme == "http" ? Scheme::http : Scheme::https;
    if (text.find_first_of("?#") != npos)
        fail("a rule cannot hold a query or a fragment; end it at the path");

    const std::string_view rest = text.substr(separator + 3);
    const size_t slash = rest.find('/');
    read_host_and_port(rule, rest.substr(0, slash));
    const std::string_view path = slash == npos ? "" : rest.substr(slash);
    const auto refuse = [&] {
        fail(
            "the path of '{}' is not a plain prefix; write it percent-encoded, with no '..' or '//', and '*' "
            "only for a whole segment before the last",
            text);
    };
    if (path.find("//") != npos || path.ends_with('*') || path.ends_with("*/")) refuse();
    for (const std::string_view segment : split(path, '/')) {
        const auto read = segment == "*" ? UrlPath{{""}, {""}} : UrlPath::parse(fmt::format("/{}", segment));
        if (!read || (segment != "*" && segment.find('*') != npos)) return refuse();
        rule.prefix.strict.insert(rule.prefix.strict.end(), read->strict.begin(), read->strict.end());
        rule.prefix.loose.insert(rule.prefix.loose.end(), read->loose.begin(), read->loose.end());
    }
}

/// Some server would take any other for no segment, for several, or for the end of the path.
bool is_one_segment(const std::string& segment) {
    const auto read = UrlPath::parse('/' + percent_encoded(segment));
    return read && read->loose == std::vector{lower_case(segment)};
}

bool starts_with(const std::vector<std::string>& path, const std::vector<std::string>& prefix) {
    const auto fits = [](const std::string& wanted, const std::string& segment) {
        return wanted.empty() ? is_one_segment(segment) : wanted == segment;
    };
    return path.size() >= prefix.size() && std::equal(prefix.begin(), prefix.end(), path.begin(), fits);
}

/// As starts_with, but each "*" stands for any number of segments.
bool may_start_with(const std::vector<std::string>& path, const std::vector<std::string>& prefix) {
    auto next = path.begin();
    bool is_after_star = false;
    for (const std::string& wanted : prefix) {
        is_after_star |= wanted.empty();
        if (wanted.empty()) continue;
        if (is_after_star) next = std::find(next, path.end(), wanted);
        if (next == path.end() || *next++ != wanted) return false;
    }
    return true;
}

bool has_user_info(std::string_view text) {
    const size_t separator = text.find("://");
    if (separator != npos) text.remove_prefix(separator + 3);
    return text.find('@') < text.find('/');
}

}  // namespace

HostPattern HostPattern::parse(std::string_view text) {
    if (text == "*") fail("'*' is not a host; for every public host use --net public");
    std::string bare(text);
    if (bare.starts_with('[') && bare.find(']') != npos) bare.erase(bare.find(']'), 1).erase(0, 1);
    if (const auto range = AddressRange::parse(bare)) return {HostName(range->base), false, range};

    const bool is_wildcard = text.starts_with("*.");
    const auto host = HostName::parse(text.substr(is_wildcard ? 2 : 0));
    if (!host) {
        fail(
            "'{}' is not a host; write host, *.host, host:port, IP[/bits]:port or [METHOD "
            "]https://host/path, "
            "with a name that is not ASCII in its xn-- form",
            text);
    }
    if (host->address()) fail("'{}' is an unusual spelling of an address; write {}", text, host->str());
    const auto fixed = host->fixed_address();
    if (fixed && !is_wildcard) return {*host, false, AddressRange{*fixed}};
    return {*host, is_wildcard};
}

bool HostPattern::matches(const HostName& name) const {
    if (!range) return is_wildcard ? name.is_below(host) : name == host;
    const auto address = name.fixed_address();
    if (!address || (address->is_v4() && !range->base.is_v4())) return false;  // [::]/0 is IPv6 alone
    return range->contains(*address) || range->contains(address->translated());
}

NetworkRule NetworkRule::parse(std::string_view text, std::string origin) {
    text = trim(text);
    // The text is not repeated, because it may hold a password.
    if (has_user_info(text)) fail("a rule cannot hold a user name or password; pass those with --secret");
    NetworkRule rule{std::string(text), std::move(origin)};
    if (text.find("://") != npos) {
        read_url(rule, text);
    } else {
        read_host_and_port(rule, text);
        rule.web_only = !rule.port;
    }
    return rule;
}

bool NetworkRule::allows_path(const UrlPath& path) const {
    return starts_with(path.strict, prefix.strict);
}

bool NetworkRule::denies_path(const UrlPath& path) const {
    // Servers differ on how many segments "a%2Fb" is.
    const bool can_be_counted = std::ranges::all_of(path.strict, is_one_segment);
    return can_be_counted ? starts_with(path.loose, prefix.loose) : may_start_with(path.loose, prefix.loose);
}

bool NetworkRule::allows(const Endpoint& target, Scheme used, std::string_view verb,
                         std::string_view resource) const {
    if (!hosts.matches(target.host) || !contains(allowed_ports(), target.port)) return false;
    if (scheme.value_or(used) != used || (!method.empty() && method != verb)) return false;
    if (prefix.strict.empty()) return true;
    const auto path = UrlPath::parse(resource);
    return path && allows_path(*path);
}

std::vector<uint16_t> NetworkRule::allowed_ports() const {
    if (port) return {*port};
    if (scheme) return {default_port(*scheme)};
    return {http_port, https_port};
}

}  // namespace agentbox
