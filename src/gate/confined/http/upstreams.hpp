#pragma once

#include <list>

#include "gate/confined/context.hpp"
#include "gate/confined/http2/connection.hpp"

namespace agentbox::gate {

/// Where the requests on a connection go.
struct WebOrigin {
    Endpoint target;
    Scheme scheme = Scheme::http;
    bool operator==(const WebOrigin&) const = default;
};

/// The connections to a server that are kept for one client's connection. No other client shares them.
class Upstreams {
public:
    struct Lease {
        PeerPtr server;
        const UpstreamProxy* forwarder = nullptr;  ///< set if it leads to a proxy, which takes whole URLs
        bool is_reused = false;
    };

    Upstreams(Context& gate, Session& session)
        : gate_(gate), session_(session), dialled_(session.loop), carriers_(session.loop) {}

    /// Keeps a connection that is already there for the first request.
    void adopt(const WebOrigin& origin, Upstream upstream);
    /// Connects before there is a request, to learn what the server speaks. A failure is told to the first
    /// request, and counts as HTTP/1.
    Task<HttpVersion> connect_ahead(const WebOrigin& origin);
    /// A server for one request, in the version `wanted` if it speaks that. Throws a Failure.
    Task<Lease> lease(const WebOrigin& origin, HttpVersion wanted);
    /// Must be awaited before this ends, once no lease is left.
    Task<> close();

private:
    struct Multiplexed {
        Multiplexed(Loop& loop, StreamPtr its_stream, Scheme scheme)
            : stream(std::move(its_stream)), connection(loop, *stream, scheme) {}
        StreamPtr stream;
        Http2Connection connection;
    };

    void turn_to(const WebOrigin& origin);
    Lease take_kept();
    Lease start_on(Upstream upstream);
    Task<> carry(std::list<Multiplexed>::iterator place);

    Context& gate_;
    Session& session_;
    std::optional<WebOrigin> origin_;
    std::exception_ptr failure_ahead_;
    std::optional<Upstream> unused_;
    std::vector<Upstream> idle_;
    std::list<Multiplexed> multiplexed_;
    bool is_dialling_ = false;
    Alarm dialled_;
    TaskGroup carriers_;
};

}  // namespace agentbox::gate
