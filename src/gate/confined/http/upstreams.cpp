#include "gate/confined/http/upstreams.hpp"

#include "gate/confined/http/http1.hpp"

namespace agentbox::gate {
namespace {

constexpr size_t most_idle = 6;  // as a browser keeps

}  // namespace

void Upstreams::turn_to(const WebOrigin& origin) {
    if (std::exchange(origin_, origin) == origin) return;
    idle_.clear();
    for (Multiplexed& each : multiplexed_) each.connection.close();
}

void Upstreams::adopt(const WebOrigin& origin, Upstream upstream) {
    turn_to(origin);
    unused_ = std::move(upstream);
}

Task<HttpVersion> Upstreams::connect_ahead(const WebOrigin& origin) {
    turn_to(origin);
    try {
        unused_ = co_await gate_.dialer.open_web(session_, origin.target, origin.scheme, HttpVersion::http2);
    } catch (const Failure&) {
        failure_ahead_ = std::current_exception();
    }
    co_return unused_ ? unused_->version : HttpVersion::http1;
}

Task<Upstreams::Lease> Upstreams::lease(const WebOrigin& origin, HttpVersion wanted) {
    if (failure_ahead_) std::rethrow_exception(std::exchange(failure_ahead_, nullptr));
    turn_to(origin);
    // Requests that come together wait for one connection, for as long as that may serve many of them.
    for (bool has_waited = false;; has_waited = true) {
        if (Lease kept = take_kept(); kept.server) co_return kept;
        if (!is_dialling_ || (has_waited && multiplexed_.empty())) break;
        co_await dialled_.wait_until();
    }

    is_dialling_ = true;
    Upstream upstream;
    std::exception_ptr failure;
    try {
        upstream = co_await gate_.dialer.open_web(session_, origin.target, origin.scheme, wanted);
    } catch (const std::exception&) {
        failure = std::current_exception();
    }
    is_dialling_ = false;
    dialled_.wake_all();
    if (failure) std::rethrow_exception(failure);
    co_return start_on(std::move(upstream));
}

Upstreams::Lease Upstreams::take_kept() {
    // An HTTP/2 server speaks first, so it is stale only once it has closed.
    if (std::optional<Upstream> unused = std::exchange(unused_, std::nullopt)) {
        Stream& stream = *unused->stream;
        if (unused->version == HttpVersion::http2 ? !stream.socket().has_peer_left() : stream.is_quiet())
            return start_on(std::move(*unused));
    }
    for (Multiplexed& each : multiplexed_) {
        if (each.connection.has_room())
            return {std::make_unique<Http2Stream>(each.connection), nullptr, true};
    }
    while (!idle_.empty()) {
        Upstream upstream = std::move(idle_.back());
        idle_.pop_back();
        if (!upstream.stream->is_quiet()) continue;
        Lease kept = start_on(std::move(upstream));
        kept.is_reused = true;
        return kept;
    }
    return {};
}

Upstreams::Lease Upstreams::start_on(Upstream upstream) {
    const UpstreamProxy* forwarder = upstream.forwarder;
    if (upstream.version == HttpVersion::http1) {
        const auto reuse = [this, forwarder](StreamPtr stream) {
            if (idle_.size() < most_idle) idle_.push_back({std::move(stream), forwarder});
        };
        return {std::make_unique<Http1Server>(std::move(upstream.stream), reuse), forwarder};
    }
    // Only the newest is kept once its streams have ended.
    for (Multiplexed& each : multiplexed_) each.connection.retire();
    const auto place =
        multiplexed_.emplace(multiplexed_.end(), session_.loop, std::move(upstream.stream), origin_->scheme);
    Lease fresh{std::make_unique<Http2Stream>(place->connection)};
    carriers_.spawn(carry(place));
    return fresh;
}

Task<> Upstreams::carry(std::list<Multiplexed>::iterator place) {
    co_await place->connection.run();
    multiplexed_.erase(place);
}

Task<> Upstreams::close() {
    unused_.reset();
    idle_.clear();
    for (Multiplexed& each : multiplexed_) each.connection.close();
    co_await carriers_.wait();
}

}  // namespace agentbox::gate
