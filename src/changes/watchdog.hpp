#pragma once

#include "host/host.hpp"
#include "lifecycle/result.hpp"
#include "lifecycle/watchdog.hpp"
#include "sys/event_loop.hpp"

namespace agentbox {

/// Has a watchdog keep the changes if the supervisor is killed, where they were to be kept or applied.
class ChangesWatchdog {
public:
    /// `keep` runs in the watchdog. The other arguments outlive this.
    ChangesWatchdog(const Host& host, const Watchdog::Context& context, std::function<void(Result&)> keep)
        : host_(host), context_(context), keep_(std::move(keep)) {}

    void expect(const std::string& id, bool keeps);
    /// The sandbox stands.
    void start();
    void note_command_began();
    void note_command_ended();
    /// A thread is about to serve `connection`, and no copy of this process may be made meanwhile.
    void note_client(const Fd& connection);
    bool has_clients() const { return !clients_.empty(); }
    void watch(Poller& poller);
    void dismiss() { replace_with(nullptr); }

private:
    void plan_renewal(Clock::duration delay);
    void renew();
    void replace_with(std::unique_ptr<Watchdog> next);

    const Host& host_;
    const Watchdog::Context& context_;
    std::function<void(Result&)> keep_;
    std::string id_;
    bool keeps_ = false;
    size_t commands_ = 0;  ///< begun and not yet ended
    std::optional<Clock::time_point> renew_at_;
    std::vector<std::pair<int, ino_t>> clients_;
    std::unique_ptr<Watchdog> watchdog_;
};

}  // namespace agentbox
