#pragma once

#include "policy/net_url.hpp"

namespace agentbox {

/// One host, the names below one (*.host), or a range of addresses.
struct HostPattern {
    HostName host;
    bool is_wildcard = false;
    std::optional<AddressRange> range;  ///< set for whatever is numeric, and for "localhost"

    /// Throws.
    static HostPattern parse(std::string_view text);
    bool matches(const HostName& name) const;
};

/// An entry of network.allow or network.deny.
struct NetworkRule {
    std::string text;  ///< as written
    std::string origin;
    HostPattern hosts;
    std::optional<uint16_t> port;
    std::optional<Scheme> scheme;  ///< set for a URL prefix
    std::string method;            ///< empty: any
    UrlPath prefix;                ///< an empty segment is a "*", which stands for any one
    bool web_only = true;          ///< false for HOST:PORT, which lets any protocol through
    bool may_be_private = false;   ///< the user's own registry, whose name may have a private address

    /// Throws with the valid forms.
    static NetworkRule parse(std::string_view text, std::string origin = {});
    /// True if only a single request can be held against it.
    bool looks_at_requests() const { return !method.empty() || !prefix.strict.empty(); }
    /// As an allow rule, and so by the strict reading.
    bool allows_path(const UrlPath& path) const;
    /// As a deny rule, and so by the loose reading.
    bool denies_path(const UrlPath& path) const;
    /// Whether, as an allow rule, it matches all of this request.
    bool allows(const Endpoint& target, Scheme used, std::string_view verb, std::string_view resource) const;
    /// The ports that it opens as an allow rule.
    std::vector<uint16_t> allowed_ports() const;
};

}  // namespace agentbox
