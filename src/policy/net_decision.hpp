#pragma once

// Every decision about the network, as pure functions. All doors of the gate ask here.

#include "policy/network.hpp"

namespace agentbox {

struct Refusal {
    std::string target;
    std::string reason;
    std::string hint;  ///< the flag that would allow it, where there is one
};
/// Empty means allowed.
using Objection = std::optional<Refusal>;

/// How an allowed connection is carried.
struct Handling {
    bool open_tls = false;      ///< a credential, a path rule or a limit must see each request
    bool any_protocol = false;  ///< what is neither TLS nor HTTP may pass
    bool forward_only = false;  ///< a host port: nothing in the stream is looked at
};

struct WebRequest {
    Endpoint target;
    Scheme scheme = Scheme::http;
    std::string method;
    std::string resource;
};

class NetworkJudge {
public:
    explicit NetworkJudge(const NetworkPolicy& policy);

    /// May the sandbox's resolver answer for this name?
    Objection judge_name(const HostName& name) const;
    /// Could anything be allowed here? Asked before the name is looked up.
    Objection judge_connection(const Endpoint& target) const;
    Objection judge_request(const WebRequest& request) const;
    /// May `address` be dialled for a target that is allowed? `own` holds the host's addresses.
    Objection judge_address(const Endpoint& target, const IpAddress& address,
                            const std::vector<IpAddress>& own) const;

    Handling handling_of(const Endpoint& target) const;
    bool has_credential(const Endpoint& target) const;
    /// True if an allow rule matches, as opposed to `public` mode alone.
    bool has_rule_for(const Endpoint& target) const;
    /// True if a rule on method or path bears on this target.
    bool restricts_requests(const Endpoint& target) const;
    /// False if no connection's TLS will ever be opened, so that no authority is needed.
    bool may_open_tls() const;
    bool allows_anything() const;
    /// The ports at which something may be allowed for this name.
    std::vector<uint16_t> ports_of(const HostName& name) const;
    std::optional<IpAddress> pinned_address(const HostName& name) const;
    /// Those written, and those that credentials and host ports imply.
    const std::vector<NetworkRule>& allow_rules() const { return allow_; }

private:
    bool is_public_web(const Endpoint& target) const;

    const NetworkPolicy& policy_;
    std::vector<NetworkRule> allow_;
};

}  // namespace agentbox
