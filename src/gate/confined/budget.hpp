#pragma once

#include <deque>

#include "policy/net_decision.hpp"
#include "sys/event_loop.hpp"

namespace agentbox::gate {

/// The limits on bytes and requests, which all connections share.
class Budget {
public:
    /// How long to wait when `grant` gives nothing.
    static constexpr Duration pause{20};

    explicit Budget(const NetworkLimits& limits) : limits_(limits) {}

    /// How many of `wanted` bytes may move now.
    size_t grant(size_t wanted, Clock::time_point now);
    void spend(size_t bytes);
    /// Objects once limits.net_bytes is used up.
    Objection judge_bytes(const std::string& target) const;
    /// Counts a request, unless it objects.
    Objection admit_request(const std::string& target, Clock::time_point now);
    /// Counts an HTTP/2 stream until `close_stream`, and objects if that makes more than limits.connections.
    Objection open_stream();
    void close_stream() { --streams_; }

private:
    const NetworkLimits& limits_;
    uint64_t bytes_ = 0;
    double credit_ = 0;
    Clock::time_point credited_at_;
    uint64_t requests_ = 0;
    uint64_t streams_ = 0;
    std::deque<Clock::time_point> last_minute_;
};

/// The objection of a limit, whose hint doubles it.
Refusal limit_reached(const std::string& target, std::string_view key, const std::string& limit,
                      const std::string& doubled);

}  // namespace agentbox::gate
