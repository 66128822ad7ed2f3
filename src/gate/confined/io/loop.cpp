#include "gate/confined/io/loop.hpp"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace agentbox::gate {
namespace {

namespace asio = boost::asio;
using Descriptor = asio::posix::stream_descriptor;

Descriptor::wait_type wait_type_of(Direction direction) {
    return direction == Direction::read ? Descriptor::wait_read : Descriptor::wait_write;
}

/// Cancelling a timer is how a waiting task gets woken, so it is no error.
Task<> expiry_or_cancel(asio::steady_timer& timer) {
    boost::system::error_code ignored;
    co_await timer.async_wait(asio::redirect_error(asio::use_awaitable, ignored));
}

}  // namespace

struct Loop::State {
    asio::io_context context{1};
};

Loop::Loop() : state_(std::make_unique<State>()) {}
Loop::~Loop() = default;

void Loop::spawn(Task<> task) {
    asio::co_spawn(state_->context, std::move(task), asio::detached);
}

Task<> Loop::both(Task<> first, Task<> second, const std::function<void()>& on_failure) {
    asio::steady_timer all_done(state_->context, Clock::time_point::max());
    std::exception_ptr failure;
    int running = 2;
    const auto on_end = [&](const std::exception_ptr& thrown) {
        if (thrown && !failure) {
            failure = thrown;
            on_failure();
        }
        if (--running == 0) all_done.cancel();
    };
    asio::co_spawn(state_->context, std::move(first), on_end);
    asio::co_spawn(state_->context, std::move(second), on_end);
    while (running > 0) co_await expiry_or_cancel(all_done);
    if (failure) std::rethrow_exception(failure);
}

Task<> Loop::sleep(Duration time) {
    asio::steady_timer timer(state_->context, time);
    co_await expiry_or_cancel(timer);
}

Task<> Loop::yield() {
    co_await asio::post(state_->context, asio::use_awaitable);
}

void Loop::run_while(const std::function<bool()>& condition) {
    state_->context.restart();
    while (condition() && !state_->context.stopped()) state_->context.run_one();
}

void Loop::settle_while(const std::function<bool()>& condition, Duration at_most) {
    const auto deadline = Clock::now() + at_most;
    while (Clock::now() < deadline) {
        if (state_->context.poll_one() > 0) continue;
        if (!condition() || state_->context.run_one_until(deadline) == 0) return;
    }
}

struct Alarm::State {
    asio::steady_timer timer;
};

Alarm::Alarm(Loop& loop) : state_(new State{asio::steady_timer(loop.state_->context)}) {}
Alarm::~Alarm() = default;

Task<> Alarm::wait_until(Clock::time_point time) {
    if (state_->timer.expiry() != time) state_->timer.expires_at(time);  // setting it wakes the others
    return expiry_or_cancel(state_->timer);
}

void Alarm::wake_all() {
    state_->timer.cancel();
}

void TaskGroup::spawn(Task<> task) {
    ++running_;
    loop_.spawn(run(std::move(task)));
}

Task<> TaskGroup::run(Task<> task) {
    try {
        co_await std::move(task);
    } catch (const std::exception&) {
        // As in Loop::spawn.
    }
    if (--running_ == 0) ended_.wake_all();
}

Task<> TaskGroup::wait() {
    while (running_ > 0) co_await ended_.wait_until();
}

struct Pollable::State {
    Descriptor descriptor;
};

Pollable::Pollable(Loop& loop, Fd descriptor)
    : state_(new State{Descriptor(loop.state_->context, descriptor.get())}) {
    descriptor.release();
}

Pollable::~Pollable() = default;

int Pollable::get() const {
    return state_->descriptor.native_handle();
}

Task<> Pollable::wait(Direction direction) {
    boost::system::error_code ignored;  // the call that follows reports it
    co_await state_->descriptor.async_wait(wait_type_of(direction),
                                           asio::redirect_error(asio::use_awaitable, ignored));
}

Task<Pollable*> Pollable::wait_first(Direction direction, Limit<Duration> patience, Pollable* other) {
    struct Race {
        explicit Race(const asio::any_io_executor& executor) : over(executor) {}
        asio::steady_timer over;
        Pollable* winner = nullptr;
    };
    // Shared, because the loser's handler runs after this task has gone on.
    const auto race = std::make_shared<Race>(state_->descriptor.get_executor());
    race->over.expires_at(patience ? Clock::now() + *patience : Clock::time_point::max());
    std::vector<Pollable*> runners(1, this);
    if (other != nullptr) runners.push_back(other);
    for (Pollable* runner : runners) {
        runner->state_->descriptor.async_wait(wait_type_of(direction),
                                              [race, runner](boost::system::error_code) {
                                                  if (race->winner == nullptr) race->winner = runner;
                                                  race->over.cancel();
                                              });
    }
    co_await expiry_or_cancel(race->over);
    for (Pollable* runner : runners) runner->interrupt();
    co_return race->winner;
}

void Pollable::interrupt() {
    boost::system::error_code ignored;
    state_->descriptor.cancel(ignored);
}

void Pollable::close() {
    boost::system::error_code ignored;
    state_->descriptor.close(ignored);
}

}  // namespace agentbox::gate
