#pragma once

#include <vector>

#include "policy/net_address.hpp"

namespace agentbox {

enum class Scheme { http, https };
constexpr uint16_t default_port(Scheme scheme) {
    return scheme == Scheme::https ? https_port : http_port;
}
constexpr std::string_view name_of(Scheme scheme) {
    return scheme == Scheme::https ? "https" : "http";
}

/// [USER:PASSWORD@]HOST[:PORT]
struct Authority {
    HostName host;
    std::optional<uint16_t> port;
    std::optional<std::string> user_info;  ///< decoded

    static std::optional<Authority> parse(std::string_view text);
};

/// An http or https URL.
struct Url {
    Scheme scheme = Scheme::http;
    Authority authority;
    std::string resource;  ///< the path and query as written, starting with a slash

    static std::optional<Url> parse(std::string_view text);
    Endpoint endpoint() const { return {authority.host, authority.port.value_or(default_port(scheme))}; }
};

/// Servers disagree on what a path means, so it is read in two ways. An allow rule must match the
/// strict reading, and a deny rule need only match the loose one.
struct UrlPath {
    std::vector<std::string> strict;  ///< the segments, each decoded once
    /// Decoded until nothing is left to decode, split at backslashes too, in lower case, and without
    /// empty segments, ";parameters" or trailing dots and blanks.
    std::vector<std::string> loose;

    /// Ignores a query. Gives nothing for a malformed path, or one that some server would read as
    /// holding "." or "..".
    static std::optional<UrlPath> parse(std::string_view resource);
};

/// Percent-encodes all but letters, digits and "-._~".
std::string percent_encoded(std::string_view text);

}  // namespace agentbox
