#pragma once

#include <chrono>

#include "lifecycle/result.hpp"

namespace agentbox {

/// How long processes have between SIGTERM and SIGKILL.
constexpr std::chrono::seconds grace_after_term{1};

/// What only the caller's side sees of a command.
struct Delivery {
    std::optional<Reason> limit;    ///< the timeout or the output limit, if one was broken
    std::optional<int> aborted_by;  ///< a signal that came before the command could get it
    bool was_cancelled = false;     ///< a signal that ends a job was passed on to the command
    uint64_t output_bytes = 0;
    bool is_truncated = false;
    int write_error = 0;
    bool mentions_read_only = false;  ///< among the command's errors

    void fields(auto& visit) {
        visit(limit, aborted_by, was_cancelled, output_bytes, is_truncated, write_error, mentions_read_only);
    }
};

}  // namespace agentbox
