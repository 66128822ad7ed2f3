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
    /// No profile can write a `value`. It is for a token that we have found in a tool's own settings.
    enum class Kind { variable, file, command, value };
    Kind kind = Kind::variable;
    std::string text;  ///< the variable's name, the path as written, a shell line, or the secret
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
    std::string header;        ///< the only field in which it is swapped; empty: any
    bool is_optional = false;  ///< the run goes on without it if its variable is not set
    std::string prefix;        ///< of the placeholder, for a program that checks the form of a key
    /// If set, there is no variable. The gate itself puts this text and the secret into `header`, in each
    /// request that `scope` matches, method and path included.
    std::optional<std::string> sent_after;

    /// A secret travels in clear text only where its host is written with http://.
    bool is_for(const Endpoint& target, Scheme scheme) const {
        return scheme == scope.scheme.value_or(Scheme::https) && scope.hosts.matches(target.host) &&
               target.port == scope.port.value_or(default_port(scheme));
    }
};

/// An OAuth login that the command makes, and whose tokens the gate keeps.
struct Login {
    std::string name;
    NetworkRule token_url;
    std::optional<NetworkRule> revoke_url;
    std::vector<NetworkRule> api;    ///< the requests that get the access token
    std::vector<NetworkRule> open;   ///< those that pass without it; its hosts take no others
    std::vector<std::string> shown;  ///< members of the token endpoint's answer, besides the usual ones
    std::optional<uint16_t> callback_port;
    std::string prefix;    ///< of the access token's placeholder
    std::string file;      ///< below HOME, where the command keeps its tokens
    std::string contents;  ///< a template for that file

    /// All that it allows.
    std::vector<NetworkRule> rules() const {
        std::vector<NetworkRule> all = api;
        all.insert(all.end(), open.begin(), open.end());
        all.push_back(token_url);
        if (revoke_url) all.push_back(*revoke_url);
        return all;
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
    std::vector<Login> logins;
    bool shares_login = false;  ///< a login that is made now also serves the other HOMEs of this name
    NetworkLimits limits;
};

}  // namespace agentbox
