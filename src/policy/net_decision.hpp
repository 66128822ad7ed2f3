#pragma once

// Every decision about the network, as pure functions. Each way through the gate asks here.

#include "policy/network.hpp"

namespace agentbox {

struct Refusal {
    std::string target;
    std::string reason;
    std::string hint;  ///< the flag that would allow it, where there is one
    bool is_by_deny_rule = false;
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

/// A deny rule is read broadly: it covers both schemes, and with no port, every port.
bool covers(const NetworkRule& deny, const Endpoint& target);
bool matches(const NetworkRule& allow, const WebRequest& request);

class NetworkJudge {
public:
    /// `may_ask`: someone can approve more targets during the run.
    explicit NetworkJudge(const NetworkPolicy& policy, bool may_ask = false);
    /// To call once the policy has changed.
    void reread_rules();

    /// True where only an allow rule is lacking: no deny rule, and no ban on the address, can be lifted.
    bool may_ask_about(const Endpoint& target) const;
    /// Allows a target that `may_ask_about`. Its addresses are judged as before.
    void approve(const Endpoint& target) { approved_.push_back(target); }

    /// May the sandbox's resolver answer for this name? `likely_port` is only for the hint.
    Objection judge_name(const HostName& name, uint16_t likely_port = https_port) const;
    /// Could anything be allowed here? Asked before the name is looked up.
    Objection judge_connection(const Endpoint& target) const;
    Objection judge_request(const WebRequest& request) const;
    /// May `address` be dialled for a target that is allowed? `own` holds the host's addresses.
    Objection judge_address(const Endpoint& target, const IpAddress& address,
                            const std::vector<IpAddress>& own) const;

    Handling handling_of(const Endpoint& target) const;
    bool has_credential(const Endpoint& target) const;
    /// True if an allow rule or an approval matches, as opposed to `public` mode alone.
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
    bool has_login(const Endpoint& target) const;
    Refusal lacks_rule(const Endpoint& target) const;

    const NetworkPolicy& policy_;
    std::vector<NetworkRule> allow_;
    bool may_ask_;
    std::vector<Endpoint> approved_;
};

}  // namespace agentbox
