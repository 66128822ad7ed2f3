#pragma once

#include <optional>

#include "core/base/fd.hpp"
#include "sys/event_loop.hpp"

namespace agentbox::mcp {

/// Takes the signals that end a server. It comes before any thread.
class EndingSignals {
public:
    EndingSignals();

    void watch(Poller& poller);
    /// Once one has come.
    const std::optional<int>& exit_code() const { return exit_code_; }

private:
    Fd signals_;
    std::optional<int> exit_code_;
};

}  // namespace agentbox::mcp
