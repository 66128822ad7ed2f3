#pragma once

#include <set>

#include "gate/confined/io/tls.hpp"
#include "gate/shared/ares.hpp"

namespace agentbox::gate {

/// A connection on which HTTP requests for one target can be sent.
struct Upstream {
    StreamPtr stream;
    const UpstreamProxy* forwarder = nullptr;  ///< set if it leads to a proxy, which takes whole URLs
    HttpVersion version = HttpVersion::http1;
};

/// Makes every network connection that leaves the gate. Each function judges the target before it
/// looks it up, and each address just before it dials it. They throw a Failure.
class Dialer {
public:
    Dialer(const Setup& setup, const NetworkJudge& judge, SupervisorLink& supervisor, Budget& budget,
           Tls& tls)
        : setup_(setup), judge_(judge), supervisor_(supervisor), budget_(budget), tls_(tls) {}

    Task<StreamPtr> open_tunnel(Session& session, const Endpoint& target);
    /// In HTTP/1.
    Task<Upstream> open_web(Session& session, const Endpoint& target, Scheme scheme);
    /// In the version `wanted`, unless the server speaks only the other.
    Task<Upstream> open_web(Session& session, const Endpoint& target, Scheme scheme, HttpVersion wanted);

private:
    struct Cached {
        LookupResult result;
        Clock::time_point expires;
    };

    const UpstreamProxy* route(Session& session, const Endpoint& target, Scheme scheme);
    Task<LookupResult> resolve(Loop& loop, const HostName& host);
    Task<LookupResult> look_up(Loop& loop, const HostName& host);
    Task<> refresh_own_addresses(const std::vector<IpAddress>& to_judge);
    Objection judge(const Endpoint& target, const IpAddress& address) const {
        return judge_.judge_address(target, address, own_addresses_);
    }
    Task<Secured> open_tls(Session& session, const Endpoint& target, Offer offer);
    Task<StreamPtr> dial_directly(Session& session, const Endpoint& target);
    Task<StreamPtr> dial_proxy(Session& session, const UpstreamProxy& proxy, const Endpoint& target);
    Task<StreamPtr> dial(Session& session, const std::vector<IpAddress>& addresses, const Endpoint& peer,
                         const Endpoint& target);

    const Setup& setup_;
    const NetworkJudge& judge_;
    SupervisorLink& supervisor_;
    Budget& budget_;
    Tls& tls_;
    std::map<std::string, Cached> cache_;
    std::set<std::string>
        silent_on_http1_;  ///< the targets that do not choose HTTP/1.1 when it alone is offered
    std::vector<IpAddress> own_addresses_;
    Clock::time_point own_addresses_expire_;
};

}  // namespace agentbox::gate
