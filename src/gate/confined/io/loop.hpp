#pragma once

// The gate's use of Asio: coroutines on one thread, waiting for descriptors and timers.
//
// GCC 12 destroys some temporaries twice in a statement that holds co_await. Give aggregates and
// lambdas a name first, and keep co_await out of conditional expressions.

// clang-format off
#include <utility>  // Boost 1.81 forgets it
#include <boost/asio/awaitable.hpp>
// clang-format on

#include <memory>

#include "core/base/fd.hpp"
#include "policy/units.hpp"
#include "sys/event_loop.hpp"

namespace agentbox::gate {

template <typename Value = void>
using Task = boost::asio::awaitable<Value>;

class Loop {
public:
    Loop();
    ~Loop();

    /// Runs `task` alongside the others. An exception ends that task only.
    void spawn(Task<> task);
    /// Runs two tasks and waits for both. At the first exception it calls `on_failure`, which must
    /// make the other end, and later throws it.
    Task<> both(Task<> first, Task<> second, const std::function<void()>& on_failure);
    Task<> sleep(Duration time);
    /// Lets the other tasks run.
    Task<> yield();

    /// Both run the tasks, and end early if there is none left.
    void run_while(const std::function<bool()>& condition);
    /// What is ready runs in any case, because it may be what makes the condition true.
    void settle_while(const std::function<bool()>& condition, Duration at_most);

private:
    friend class Alarm;
    friend class Pollable;
    struct State;
    std::unique_ptr<State> state_;
};

/// A sleep that another task can cut short.
class Alarm {
public:
    explicit Alarm(Loop& loop);
    ~Alarm();
    Task<> wait_until(Clock::time_point time = Clock::time_point::max());
    void wake_all();

private:
    struct State;
    std::unique_ptr<State> state_;
};

/// Tasks that run alongside the others, and whose end can be waited for.
class TaskGroup {
public:
    explicit TaskGroup(Loop& loop) : loop_(loop), ended_(loop) {}

    /// An exception ends that task only.
    void spawn(Task<> task);
    /// Must be awaited before this ends.
    Task<> wait();

private:
    Task<> run(Task<> task);

    Loop& loop_;
    Alarm ended_;
    size_t running_ = 0;
};

enum class Direction { read, write };

/// A non-blocking descriptor that tasks can wait for.
class Pollable {
public:
    Pollable(Loop& loop, Fd descriptor);
    ~Pollable();

    /// Negative once closed.
    int get() const;
    /// Also returns once it is closed.
    Task<> wait(Direction direction);
    /// Waits for this or `other`, and gives the first that is ready; null once `patience` is over.
    /// Any other task that waits for either is woken too.
    Task<Pollable*> wait_first(Direction direction, Limit<Duration> patience, Pollable* other = nullptr);
    /// Makes every wait return.
    void interrupt();
    void close();

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace agentbox::gate
