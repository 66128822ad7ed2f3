#include "gate/confined/dialer.hpp"

#include <sys/epoll.h>

#include "gate/confined/http/message.hpp"
#include "sys/text.hpp"

namespace agentbox::gate {
namespace {

using namespace std::chrono_literals;

constexpr size_t most_cached = 1024;

Task<> ask_for_tunnel(Stream& stream, const UpstreamProxy& proxy, const Endpoint& target) {
    Head request;
    request.method = "CONNECT";
    request.target = target.str();
    request.set("Host", target.str());
    if (!proxy.basic_token.empty()) request.set("Proxy-Authorization", "Basic " + proxy.basic_token);
    const std::string text = serialize(request);
    co_await stream.write(text);
    MessageReader response(stream, MessageReader::Kind::response_without_body);
    const bool answered = co_await response.read_head();
    if (!answered) throw Disconnected();
    if (response.head().status / 100 != 2) {
        throw Failure(Status::bad_gateway, fmt::format("the caller's proxy answered {} when asked for {}",
                                                       response.head().status, target.str()));
    }
}

/// For a name whose address we cannot learn, which any deny rule on addresses may therefore cover.
Objection judge_unknown_address(const std::vector<NetworkRule>& deny, const Endpoint& target) {
    for (const NetworkRule& rule : deny) {
        if (!rule.hosts.range || rule.port.value_or(target.port) != target.port) continue;
        return Refusal{
            target.str(),
            fmt::format("the deny rule {} may cover it, and a nested sandbox cannot learn a name's address",
                        rule.text),
            "move that rule to the outer sandbox"};
    }
    return std::nullopt;
}

}  // namespace

const UpstreamProxy* Dialer::route(Session& session, const Endpoint& target, Scheme scheme) {
    supervisor_.enforce(session.judge().judge_connection(target));
    supervisor_.enforce(budget_.judge_bytes(target.str()));
    session.reach(target);
    // A proxy would resolve a pinned name in its own way.
    const UpstreamProxy* proxy =
        judge_.pinned_address(target.host) ? nullptr : setup_.proxies.choose(target, scheme);
    if (proxy != nullptr && !proxy->complaint.empty()) throw Failure(Status::bad_gateway, proxy->complaint);
    return proxy;
}

Task<LookupResult> Dialer::look_up(Loop& loop, const HostName& host) {
    const Limit<Duration> tick = 100ms;
    const Reply files = co_await supervisor_.ask(Request::Kind::read_resolver_files, host.str());
    LookupResult result{files.addresses};
    if (!result.addresses.empty()) co_return result;
    try {
        Pollable sockets(loop, Fd(check(epoll_create1(EPOLL_CLOEXEC), "wait for DNS")));
        Lookup lookup(host, Lookup::Source::dns, files.name_servers, sockets.get());
        while (!lookup.result()) {
            if (!lookup.advance() && !lookup.result()) co_await sockets.wait_first(Direction::read, tick);
        }
        result = *lookup.result();
    } catch (const Error& error) {
        result.error = error.what();
    }
    co_return result;
}

Task<LookupResult> Dialer::resolve(Loop& loop, const HostName& host) {
    constexpr auto under_way = Clock::time_point::max();
    const auto is_under_way = [&] {
        const auto known = cache_.find(host.str());
        return known != cache_.end() && known->second.expires == under_way;
    };
    while (is_under_way()) co_await loop.sleep(2ms);

    LookupResult result;
    if (const auto pinned = judge_.pinned_address(host)) {
        result.addresses.push_back(*pinned);
    } else if (const auto& numeric = host.address()) {
        result.addresses.push_back(*numeric);
    } else if (host.is_loopback()) {
        result.addresses = loopback_addresses();
    } else if (const auto known = cache_.find(host.str());
               known != cache_.end() && Clock::now() < known->second.expires) {
        result = known->second.result;
    } else {
        if (cache_.size() >= most_cached) cache_.clear();
        cache_[host.str()].expires = under_way;
        result = co_await look_up(loop, host);
        // Behind a proxy, DNS may be silent for good, and each try would cost its whole timeout.
        const bool is_proxied = setup_.proxies.choose({host, https_port}, Scheme::https) != nullptr;
        const auto failure_lasts = is_proxied ? 600s : 5s;
        cache_[host.str()] = {result, Clock::now() + (result.addresses.empty() ? failure_lasts : 30s)};
    }
    co_return result;
}

Task<> Dialer::refresh_own_addresses(const std::vector<IpAddress>& to_judge) {
    const auto is_public = [](const IpAddress& address) { return !reserved_range_of(address); };
    if (Clock::now() < own_addresses_expire_ || !any_of(to_judge, is_public)) co_return;
    const std::string no_subject;
    const Reply reply = co_await supervisor_.ask(Request::Kind::list_own_addresses, no_subject);
    if (reply.error != 0) throw SystemError("list the host's addresses", reply.error);
    own_addresses_ = reply.addresses;
    own_addresses_expire_ = Clock::now() + 1s;
}

Task<StreamPtr> Dialer::dial(Session& session, const std::vector<IpAddress>& addresses, const Endpoint& peer,
                             const Endpoint& target) {
    int first_error = 0;
    for (const IpAddress& each : addresses) {
        const SocketAddress address(each, peer.port);
        Fd descriptor(socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
        int error = errno;
        if (descriptor) {
            auto connection = std::make_unique<Socket>(session, std::move(descriptor));
            connection->meter(budget_, supervisor_, target.str());
            if (peer == target) session.reach({HostName(each), peer.port});
            error = co_await connection->connect(address);
            if (error == 0) connection->count();
            if (error == 0) co_return connection;
        }
        if (first_error == 0) first_error = error;
    }
    throw Failure(Status::bad_gateway, SystemError("connect to", first_error, peer.str()).what());
}

Task<StreamPtr> Dialer::dial_directly(Session& session, const Endpoint& target) {
    const LookupResult found = co_await resolve(session.loop, target.host);
    if (found.addresses.empty())
        throw Failure(Status::bad_gateway,
                      fmt::format("cannot look up {}: {}", target.host.str(), found.error));
    co_await refresh_own_addresses(found.addresses);
    std::vector<IpAddress> allowed;
    std::copy_if(found.addresses.begin(), found.addresses.end(), std::back_inserter(allowed),
                 [&](const IpAddress& address) { return !judge(target, address); });
    if (allowed.empty()) supervisor_.enforce(judge(target, found.addresses.front()));
    co_return co_await dial(session, allowed, target, target);
}

Task<StreamPtr> Dialer::dial_proxy(Session& session, const UpstreamProxy& proxy, const Endpoint& target) {
    // The proxy picks the address, so all that the name has must pass. Behind many proxies outside
    // names do not resolve at all; then only a rule for the name vouches for it.
    const LookupResult found = co_await resolve(session.loop, target.host);
    co_await refresh_own_addresses(found.addresses);
    if (proxy.is_outer_gate && !target.host.address()) {
        // The outer gate judges the real address, but by its own rules alone.
        supervisor_.enforce(judge_unknown_address(setup_.policy.deny, target));
    } else {
        for (const IpAddress& address : found.addresses) supervisor_.enforce(judge(target, address));
    }
    if (found.addresses.empty() && !session.judge().has_rule_for(target)) {
        supervisor_.enforce(Refusal{target.str(),
                                    "its address cannot be looked up, so it may be a private one",
                                    "--allow-net " + target.host.str()});
    }

    const LookupResult own = co_await resolve(session.loop, proxy.endpoint.host);
    if (own.addresses.empty())
        throw Failure(Status::bad_gateway, "cannot look up the caller's proxy: " + own.error);
    StreamPtr stream = co_await dial(session, own.addresses, proxy.endpoint, target);
    if (!proxy.uses_tls) co_return stream;
    Secured secured = co_await tls_.connect(std::move(stream), proxy.endpoint.host, Offer::nothing);
    co_return std::move(secured.stream);
}

Task<StreamPtr> Dialer::open_tunnel(Session& session, const Endpoint& target) {
    const UpstreamProxy* proxy = route(session, target, Scheme::https);
    if (proxy == nullptr) co_return co_await dial_directly(session, target);
    StreamPtr stream = co_await dial_proxy(session, *proxy, target);
    co_await ask_for_tunnel(*stream, *proxy, target);
    co_return stream;
}

Task<Secured> Dialer::open_tls(Session& session, const Endpoint& target, Offer offer) {
    StreamPtr tunnel = co_await open_tunnel(session, target);
    co_return co_await tls_.connect(std::move(tunnel), target.host, offer);
}

Task<Upstream> Dialer::open_web(Session& session, const Endpoint& target, Scheme scheme, HttpVersion wanted) {
    if (scheme == Scheme::http && wanted == HttpVersion::http1)
        co_return co_await open_web(session, target, scheme);
    Upstream upstream;
    if (scheme == Scheme::http) {
        // In clear text nothing is negotiated, so the client must know that the server speaks HTTP/2.
        upstream.stream = co_await open_tunnel(session, target);
        upstream.version = wanted;
        co_return upstream;
    }
    Secured secured;
    if (wanted == HttpVersion::http1 && !silent_on_http1_.contains(target.str()))
        secured = co_await open_tls(session, target, Offer::http1);
    if (!secured.version) {
        // A server that speaks only HTTP/2 may take that offer in silence, just as one that knows no ALPN.
        if (silent_on_http1_.size() >= most_cached) silent_on_http1_.clear();
        if (wanted == HttpVersion::http1) silent_on_http1_.insert(target.str());
        secured.stream.reset();
        secured = co_await open_tls(session, target, Offer::both);
    }
    upstream.stream = std::move(secured.stream);
    upstream.version = secured.version.value_or(HttpVersion::http1);
    co_return upstream;
}

Task<Upstream> Dialer::open_web(Session& session, const Endpoint& target, Scheme scheme) {
    Upstream upstream;
    if (scheme == Scheme::https) {
        Secured secured = co_await open_tls(session, target, Offer::nothing);
        upstream.stream = std::move(secured.stream);
        co_return upstream;
    }
    // Proxies commonly refuse a tunnel to port 80.
    upstream.forwarder = route(session, target, scheme);
    if (upstream.forwarder == nullptr) {
        upstream.stream = co_await dial_directly(session, target);
    } else {
        upstream.stream = co_await dial_proxy(session, *upstream.forwarder, target);
    }
    co_return upstream;
}

}  // namespace agentbox::gate
