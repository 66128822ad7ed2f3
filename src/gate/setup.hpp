#pragma once

#include "gate/activity.hpp"
#include "gate/authority.hpp"
#include "gate/mentions.hpp"
#include "gate/outer_proxy.hpp"
#include "gate/secrets.hpp"
#include "gate/trust.hpp"

namespace agentbox::gate {

/// What a listening socket is for.
struct Door {
    enum class Kind {
        proxy,        ///< HTTP or SOCKS5, in which the client names the target
        resolver,     ///< DNS
        direct,       ///< leads to `target`
        unix_socket,  ///< leads to `path` on the host
        published,    ///< listens on the host, and leads to the port of `target` inside
    };
    Kind kind = Kind::proxy;
    Endpoint target;
    Path path;
};

/// What is made before the sandbox exists, and outlives the gate's thread.
struct Setup {
    Setup(const NetworkPolicy& its_policy, const Host& its_host, bool may_ask)
        : policy(its_policy),
          host(its_host),
          judge(policy, may_ask),
          secrets(policy.credentials, host, activity) {}

    const NetworkPolicy& policy;
    const Host& host;
    NetworkJudge judge;
    Activity activity;
    Mentions mentions;
    Secrets secrets;
    Denials denials;
    OuterProxies outer_proxies;
    std::optional<Roots> roots;  ///< for verifying servers; unset until someone needs them
    std::optional<RunAuthority> authority;
};

}  // namespace agentbox::gate
