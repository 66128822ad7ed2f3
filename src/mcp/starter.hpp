#pragma once

#include <mutex>

#include "privsep/parser.hpp"
#include "service/control/start.hpp"

namespace agentbox::mcp {

/// Starts sandboxes for any thread. Starting one forks, which only a process without threads may do, so this
/// keeps such a process.
class Starter {
public:
    struct Started {
        Fd lifeline;    ///< the sandbox stops when this is closed
        Fd supervisor;  ///< a pidfd
        bool has_changes = false;
    };

    /// Comes before any thread.
    Starter(const std::vector<Policy>& policies, const Host& host);
    Starter(const Starter&) = delete;
    ~Starter();

    /// `policy` is a place in `policies`. Throws what set-up throws.
    Started start(const std::string& name, size_t policy);

private:
    std::mutex mutex_;
    pid_t pid_ = 0;
    std::optional<privsep::Link> link_;
};

}  // namespace agentbox::mcp
