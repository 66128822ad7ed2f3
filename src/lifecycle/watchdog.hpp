#pragma once

#include <functional>
#include <vector>

#include "core/base/fd.hpp"

namespace agentbox {

/// A copy of the supervisor, in a session of its own, that takes one last step if the supervisor is killed
/// or fails. It sees the supervisor's memory as it was at the copy, and holds its open files and folders,
/// but none of its sockets, pipes and terminals except stderr.
class Watchdog {
public:
    /// What all the watchdogs of one sandbox share.
    struct Context {
        pid_t init = -1;
        int notices = STDERR_FILENO;  ///< becomes their stderr
    };
    using LastStep = std::function<void(std::vector<Fd> handed)>;

    /// Returns once the copy stands. No other thread may be using what `step` uses. Throws.
    Watchdog(const Context& context, const LastStep& step);
    Watchdog(const Watchdog&) = delete;
    /// Unless it was dismissed, it takes the step now, once init is gone. Waits for it either way.
    ~Watchdog();

    /// Gives it a descriptor that was opened after the copy.
    void hand(int descriptor) const;
    /// The step has been taken here, or is no longer needed.
    void dismiss() const;

private:
    pid_t pid_ = -1;
    Fd link_;
};

}  // namespace agentbox
