#pragma once

#include <memory>
#include <optional>
#include <string>

#include "core/base/fd.hpp"
#include "sys/event_loop.hpp"

namespace agentbox {

class Terminal;

/// What all of a run's output streams share.
struct OutputBudget {
    std::optional<uint64_t> limit;
    uint64_t used = 0;
    uint64_t captured = 0;
    uint64_t most_captured = 0;
    bool is_exceeded = false;
    bool is_truncated = false;
};

/// Carries one stream out of the sandbox. The command never holds the caller's descriptor, through which
/// it could reopen, truncate or chmod the file behind it. A slow reader holds up the command, not us.
class OutputRelay {
public:
    /// To one of our own descriptors.
    OutputRelay(Fd source, int destination, OutputBudget& budget);
    OutputRelay(Fd source, std::string& capture, OutputBudget& budget);

    void watch(Poller& poller);
    /// Moves what it can without blocking.
    void pump();
    /// The command has ended: what the source holds now is the last, whatever a background process adds.
    void drain();
    /// The source, if draining ended before its last writer did. Otherwise negative.
    int leftover() const { return leftover_.get(); }
    bool is_done() const { return !source_ && pending_.empty(); }
    /// The errno that ended writing, other than a reader's leaving.
    int write_error() const { return write_error_; }
    /// The command's errors come this way, and are looked through as they pass.
    void carry_errors(std::function<void(std::string_view)> on_errors) {
        carries_errors_ = true;
        on_errors_ = std::move(on_errors);
    }
    /// The destination is that terminal's screen, which gets only what it allows.
    void filter_for(Terminal& terminal) { terminal_ = &terminal; }
    bool mentions_read_only() const { return mentions_read_only_; }

private:
    enum class Sink { capture, pipe, socket, other };

    bool move_once();
    void pace_flood(size_t moved);
    void count_moved(size_t count);
    void look_through(std::string_view bytes);
    void flush();
    void capture(std::string_view bytes);
    void stop(int error);

    Fd source_;
    Fd leftover_;
    std::unique_ptr<char[]> block_;
    OutputBudget& budget_;
    Sink sink_ = Sink::capture;
    int destination_ = -1;
    Fd reopened_;
    std::string* capture_ = nullptr;
    Terminal* terminal_ = nullptr;
    std::string pending_;
    std::optional<size_t> batch_;  ///< in a flood: what both pipes hold
    std::optional<Clock::time_point> rests_until_;
    bool waits_for_room_ = false;
    std::optional<uint64_t> left_to_drain_;
    int write_error_ = 0;
    bool carries_errors_ = false;
    std::function<void(std::string_view)> on_errors_;
    bool mentions_read_only_ = false;
    uint64_t looked_through_ = 0;
    std::string last_bytes_;
};

}  // namespace agentbox
