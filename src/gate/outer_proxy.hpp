#pragma once

#include "host/host.hpp"
#include "policy/net_rule.hpp"

namespace agentbox::gate {

/// A proxy through which the caller's own traffic goes.
struct OuterProxy {
    Endpoint endpoint;
    bool uses_tls = false;
    std::string basic_token;  ///< empty without a user name
};

/// What the caller's http_proxy, https_proxy, all_proxy and no_proxy say.
class OuterProxies {
public:
    OuterProxies() = default;
    /// Throws at a proxy that the gate cannot use, rather than go round it.
    explicit OuterProxies(const Host& host);

    /// Null for a direct connection. Whatever is not plain HTTP counts as https.
    const OuterProxy* choose(const Endpoint& target, Scheme scheme) const;
    const std::optional<OuterProxy>& for_http() const { return http_; }

private:
    std::optional<OuterProxy> http_;
    std::optional<OuterProxy> https_;
    std::vector<NetworkRule> exempt_;
};

}  // namespace agentbox::gate
