#pragma once

#include "policy/net_rule.hpp"
#include "policy/units.hpp"

namespace agentbox {

enum class NetworkMode { none, allowlist, any_public };

/// --resolve HOST=ADDRESS
struct PinnedName {
    HostPattern names;
    IpAddress address;
};

struct PublishedPort {
    uint16_t on_host = 0;
    uint16_t inside = 0;
};

struct SecretSource {
    enum class Kind { variable, file, command };
    Kind kind = Kind::variable;
    std::string text;  ///< the variable's name, the path as written, or a shell line
    Limit<Duration> lifetime;
    std::string revoke;  ///< a shell line; may be empty

    bool operator==(const SecretSource&) const = default;
};

/// A secret that the command may use at one host, but not see.
struct Credential {
    std::string name;  ///< of the variable that holds its placeholder
    NetworkRule scope;
    bool allows_host = true;
    SecretSource source;
    std::string header;  ///< the only field in which it is swapped; empty: any

    /// A secret travels in clear text only where its host is written with http://.
    bool is_for(const Endpoint& target, Scheme scheme) const {
        return scheme == scope.scheme.value_or(Scheme::https) && scope.hosts.matches(target.host) &&
               target.port == scope.port.value_or(default_port(scheme));
    }
};

struct NetworkLimits {
    Limit<Bytes> rate;  ///< a second
    Limit<Bytes> bytes;
    Limit<uint64_t> requests_per_minute;
    Limit<uint64_t> requests;
    Limit<uint64_t> connections = 1024;
    Limit<Duration> idle = std::chrono::minutes(15);

    bool counts_requests() const { return requests || requests_per_minute; }
};

struct NetworkPolicy {
    NetworkMode mode = NetworkMode::none;
    std::vector<NetworkRule> allow;
    std::vector<NetworkRule> deny;
    std::vector<PinnedName> pins;
    std::vector<Endpoint> name_servers;  ///< empty: the host's
    std::vector<uint16_t> host_ports;
    std::vector<PublishedPort> published;
    std::vector<std::string> sockets;   ///< paths as written
    std::vector<std::string> ca_files;  ///< paths as written
    std::vector<Credential> credentials;
    NetworkLimits limits;
};

}  // namespace agentbox
