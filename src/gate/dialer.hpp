#pragma once

#include "gate/lookup.hpp"
#include "gate/setup.hpp"
#include "gate/tls.hpp"

namespace agentbox::gate {

/// A connection on which HTTP requests for one target can be sent.
struct Upstream {
    StreamPtr stream;
    const OuterProxy* forwarder = nullptr;  ///< set if it leads to a proxy, which takes whole URLs
};

/// Makes every network connection that leaves the gate. Each function judges the target before it
/// looks it up, and each address just before it dials it. They throw a Failure.
class Dialer {
public:
    Dialer(Setup& setup, Budget& budget, Tls& tls) : setup_(setup), budget_(budget), tls_(tls) {}

    Task<StreamPtr> open_tunnel(Session& session, const Endpoint& target);
    Task<Upstream> open_web(Session& session, const Endpoint& target, Scheme scheme);
    /// Makes the look-ups under way give up.
    void abandon() { abandoned_ = true; }

private:
    struct Cached {
        LookupResult result;
        Clock::time_point expires;
    };

    const OuterProxy* route(const Session& session, const Endpoint& target, Scheme scheme);
    Task<LookupResult> resolve(Loop& loop, const HostName& host);
    Objection judge(const Endpoint& target, const IpAddress& address);
    Task<StreamPtr> dial_directly(Session& session, const Endpoint& target);
    Task<StreamPtr> dial_proxy(Session& session, const OuterProxy& proxy, const Endpoint& target);
    Task<StreamPtr> dial(Session& session, const std::vector<IpAddress>& addresses, const Endpoint& peer,
                         const Endpoint& target);

    Setup& setup_;
    Budget& budget_;
    Tls& tls_;
    std::map<std::string, Cached> cache_;
    std::vector<IpAddress> own_addresses_;
    Clock::time_point own_addresses_expire_;
    std::atomic<bool> abandoned_ = false;
};

}  // namespace agentbox::gate
