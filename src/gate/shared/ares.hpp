#pragma once

#include <ares.h>

#include <memory>
#include <vector>

#include "policy/net_address.hpp"

namespace agentbox::gate {

struct LookupResult {
    std::vector<IpAddress> addresses;  ///< IPv4 first
    std::string error;
};

/// One look-up by c-ares, of exactly this name, with no search domain.
class Lookup {
public:
    enum class Source { hosts_file, dns };

    /// With no `servers`, those of /etc/resolv.conf are used. Its sockets are kept in the set `epoll`.
    Lookup(const HostName& name, Source source, const std::vector<Endpoint>& servers = {}, int epoll = -1);
    Lookup(const Lookup&) = delete;
    Lookup& operator=(const Lookup&) = delete;

    /// Serves a socket that is ready, and the timeouts. Never waits. False if no socket was ready.
    bool advance();
    /// From the hosts file it is there at once, and from DNS within a few seconds for each server.
    const std::optional<LookupResult>& result() const { return result_; }
    std::vector<Endpoint> servers() const;

private:
    int epoll_;
    std::optional<LookupResult> result_;  ///< outlives the channel, whose end sets it
    std::unique_ptr<ares_channeldata, void (*)(ares_channel)> channel_{nullptr, ares_destroy};
};

}  // namespace agentbox::gate
