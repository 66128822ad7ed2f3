#pragma once

#include <poll.h>

#include <chrono>
#include <functional>
#include <vector>

namespace agentbox {

using Clock = std::chrono::steady_clock;

/// One turn of a poll loop. Each part says anew what it waits for, so there is no registration to keep
/// in step with its state. Handlers run in the order given, and must expect that an earlier one has
/// changed their state.
class Poller {
public:
    using Handler = std::function<void()>;

    /// Also called at hang-up or error. A negative descriptor is passed over.
    void on_readable(int descriptor, Handler handler) { on_events(descriptor, POLLIN, std::move(handler)); }
    void on_writable(int descriptor, Handler handler) { on_events(descriptor, POLLOUT, std::move(handler)); }
    void on_events(int descriptor, short events, Handler handler);
    void at(Clock::time_point time, Handler handler);

    /// Blocks until something is due, runs its handlers, and forgets all requests.
    void wait();

private:
    std::vector<pollfd> descriptors_;
    std::vector<Handler> handlers_;
    std::vector<std::pair<Clock::time_point, Handler>> timers_;
};

}  // namespace agentbox
