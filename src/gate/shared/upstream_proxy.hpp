#pragma once

#include "policy/net_rule.hpp"

namespace agentbox {
struct Host;
}  // namespace agentbox

namespace agentbox::gate {

/// A proxy through which the caller's own traffic goes.
struct UpstreamProxy {
    Endpoint endpoint;
    bool uses_tls = false;
    std::string basic_token;     ///< empty without a user name
    std::string complaint;       ///< why the gate cannot use it; what would go through it then fails
    bool is_outer_gate = false;  ///< we run inside another sandbox, where names have made-up addresses
    void fields(auto& visit) { visit(endpoint, uses_tls, basic_token, complaint, is_outer_gate); }
};

/// What the caller's http_proxy, https_proxy, all_proxy and no_proxy say.
class UpstreamProxies {
public:
    UpstreamProxies() = default;
    /// Throws if there are proxies and the gate can use none. It never goes round one.
    explicit UpstreamProxies(const Host& host);

    /// Null for a direct connection. Whatever is not plain HTTP counts as https.
    const UpstreamProxy* choose(const Endpoint& target, Scheme scheme) const;
    const std::optional<UpstreamProxy>& for_http() const { return http_; }
    bool uses_tls() const { return (http_ && http_->uses_tls) || (https_ && https_->uses_tls); }
    void fields(auto& visit) { visit(http_, https_, exempt_); }

private:
    std::optional<UpstreamProxy> http_;
    std::optional<UpstreamProxy> https_;
    std::vector<NetworkRule> exempt_;
};

}  // namespace agentbox::gate
