#pragma once

#include <list>

#include "lifecycle/result.hpp"
#include "stdio/input.hpp"
#include "stdio/output.hpp"
#include "stdio/terminal.hpp"

namespace agentbox {

struct StreamChoice {
    bool capture = false;  ///< output goes into the result
    bool pass_stdin = true;
    int input = STDIN_FILENO;
    uint64_t most_captured = uint64_t{64} << 20;
    std::function<void(std::string_view bytes)>
        on_errors;  ///< sees them pass, but for large pieces of a flood
};

/// The command's stdin, stdout, stderr and terminal, each of the same kind as the caller's where it can be.
class Streams {
public:
    Streams(const StreamChoice& choice, Result& result);

    /// Fills in the streams of `spawn`, and returns the descriptors to send with it.
    std::vector<int> describe(protocol::Spawn& spawn) const;
    void close_inner_ends() { inner_ends_.clear(); }
    void connect_terminal(Fd master);
    void limit_output(uint64_t bytes) { budget_.limit = bytes; }

    void watch_input(Poller& poller);
    void watch_output(Poller& poller);
    /// Passes on what is waiting, without blocking.
    void flush_output();
    void drain();
    bool is_drained() const;
    /// Once drained: our ends of the streams that a background process still holds.
    std::vector<int> still_held() const;

    Terminal* terminal() { return terminal_ ? &*terminal_ : nullptr; }
    const OutputBudget& budget() const { return budget_; }
    int write_error() const;
    bool mentions_read_only() const;

private:
    void add_output(int stream, const StreamChoice& choice, Result& result);

    OutputBudget budget_;
    std::array<protocol::Stream, 3> kinds_{};
    std::array<int, 3> passed_{};
    std::vector<Fd> inner_ends_;
    std::optional<InputFeed> input_;
    std::list<OutputRelay> relays_;
    std::optional<Terminal> terminal_;
    int screen_ = -1;
};

}  // namespace agentbox
