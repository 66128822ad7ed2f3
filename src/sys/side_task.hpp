#pragma once

#include <pthread.h>

#include <exception>
#include <functional>
#include <optional>

namespace agentbox {

/// The scheduler tends to queue a new task behind its parent, for longer than our whole start takes.
/// This moves it to another CPU, and leaves its affinity as it was.
void send_to_another_cpu(pid_t task);

/// Work on a second thread, for when a tenth of a millisecond counts: unlike std::async it maps no stack
/// and no heap. One at a time. If no thread can be had, the work is done at once.
class SideTask {
public:
    explicit SideTask(std::function<void()> work);
    SideTask(const SideTask&) = delete;
    ~SideTask() { join(); }

    /// Waits until the thread is gone, and throws what the work threw.
    void finish();

private:
    void join();

    std::function<void()> work_;
    std::exception_ptr failure_;
    std::optional<pthread_t> thread_;
    pid_t thread_id_ = 0;
};

}  // namespace agentbox
