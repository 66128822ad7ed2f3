#pragma once

// Detectors of the usual abuses. They are pure: the caller says what happened, and when.
// The sandbox chooses what they are told, so the memory of each is bounded.

#include <deque>
#include <map>
#include <optional>
#include <set>

#include "policy/net_address.hpp"
#include "policy/units.hpp"
#include "sys/event_loop.hpp"

namespace agentbox::audit {

/// What a detector found, in words; nothing if all is well.
using Suspicion = std::optional<std::string>;

/// Threads do not count, or a JVM under a low limit would be a storm.
Suspicion judge_forks(uint64_t peak_processes, bool reached_limit, const Limit<uint64_t>& limit);

/// Needs both signs, since a compiler shows the one and a block list's updater the other.
class MiningDetector {
public:
    /// `cpus` is the sandbox's limit.
    explicit MiningDetector(const Limit<Cpus>& cpus);

    void see_cpu(Clock::time_point now, std::chrono::microseconds used_so_far);
    /// `port` is 0 for a look-up.
    void see_target(const HostName& host, uint16_t port);
    void see_first_bytes(const Endpoint& target, std::string_view bytes);
    Suspicion suspicion() const;

private:
    double full_share_;
    std::deque<std::pair<Clock::time_point, std::chrono::microseconds>> samples_;
    bool is_busy_ = false;
    std::string traffic_;
};

class ScanDetector {
public:
    /// `port` is 0 for a look-up.
    void see_target(Clock::time_point now, const HostName& host, uint16_t port, bool is_denied);
    const Suspicion& suspicion() const { return suspicion_; }

private:
    std::map<std::string, std::map<uint16_t, Clock::time_point>> recent_;  ///< by host and port
    Suspicion suspicion_;
};

class SmugglingDetector {
public:
    /// `name` may hold any bytes.
    void see_name(std::string_view name);
    const Suspicion& suspicion() const { return suspicion_; }

private:
    struct Domain {
        std::set<std::string> pieces;
        size_t characters = 0;
        size_t names = 0;
    };
    std::map<std::string, Domain> domains_;
    Suspicion suspicion_;
};

}  // namespace agentbox::audit
