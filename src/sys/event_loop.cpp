#include "sys/event_loop.hpp"

#include <algorithm>
#include <utility>

#include "core/base/error.hpp"

namespace agentbox {

void Poller::on_events(int descriptor, short events, Handler handler) {
    if (descriptor < 0) return;
    descriptors_.push_back({descriptor, events, 0});
    handlers_.push_back(std::move(handler));
}

void Poller::at(Clock::time_point time, Handler handler) {
    timers_.emplace_back(time, std::move(handler));
}

void Poller::wait() {
    auto descriptors = std::exchange(descriptors_, {});
    const auto handlers = std::exchange(handlers_, {});
    const auto timers = std::exchange(timers_, {});

    Clock::time_point first = Clock::time_point::max();
    for (const auto& timer : timers) first = std::min(first, timer.first);
    // In a guest that has just booted, reading the clock is a system call.
    const int64_t left =
        timers.empty() ? 0 : std::max<int64_t>(std::chrono::nanoseconds(first - Clock::now()).count(), 0);
    const timespec timeout{left / std::nano::den, left % std::nano::den};
    if (ppoll(descriptors.data(), descriptors.size(), timers.empty() ? nullptr : &timeout, nullptr) < 0) {
        if (errno == EINTR) return;
        throw SystemError("wait for events", errno);
    }

    for (size_t i = 0; i < descriptors.size(); ++i) {
        if (descriptors[i].revents != 0) handlers[i]();
    }
    for (const auto& [time, handler] : timers) {
        if (time <= Clock::now()) handler();
    }
}

}  // namespace agentbox
