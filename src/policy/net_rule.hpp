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
    UrlPath prefix;
    bool web_only = true;  ///< false for HOST:PORT, which lets any protocol through

    /// Throws with the valid forms.
    static NetworkRule parse(std::string_view text, std::string origin = {});
    /// True if only a single request can be held against it.
    bool looks_at_requests() const { return !method.empty() || !prefix.strict.empty(); }
    /// The ports that it opens as an allow rule.
    std::vector<uint16_t> allowed_ports() const;
};

}  // namespace agentbox
