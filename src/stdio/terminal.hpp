#pragma once

#include "core/base/fd.hpp"
#include "core/protocol.hpp"
#include "stdio/escape_filter.hpp"
#include "stdio/held_notices.hpp"
#include "stdio/terminal_reports.hpp"
#include "sys/event_loop.hpp"

namespace agentbox {

/// The caller's terminal, and the keyboard's way to the command's own pseudo-terminal.
///
/// Interactive use puts the caller's terminal in raw mode, so that the inner one does all the editing.
/// In a pipeline, where a pager may want the keyboard, it stays as it is and we pass on whole lines,
/// until the command itself asks for single keys.
class Terminal {
public:
    /// `screen` is the stream of ours that shows the command's terminal.
    Terminal(int screen, bool is_stdin, bool is_interactive);
    Terminal(const Terminal&) = delete;
    ~Terminal() { release(); }

    void describe(protocol::Spawn& spawn) const;
    void connect(Fd master);
    void watch(Poller& poller);
    void copy_size() const;
    /// Gives the terminal back as it was. `watch` takes it again.
    void release();
    /// The command has ended, so nothing in the rest of its output needs an answer.
    void hear_of_end() { has_command_ended_ = true; }

    /// What the screen may get of the command's next output.
    std::string filter(std::string_view output);
    /// For filtered output, just before each attempt to write it: the keyboard may have changed hands.
    void intercept_requests(std::string& output);

    /// Whether Ctrl-C and Ctrl-Z go to the command rather than to us.
    bool takes_keys() const { return is_raw_ || is_interactive_; }
    /// Whether Ctrl-Z was pressed just now. Each press counts once.
    bool take_suspend_key();
    bool has_hung_up() const { return has_hung_up_; }
    /// Whether the key to interrupt or quit was typed while it meant a signal to the command.
    bool was_interrupted() const { return was_interrupted_; }

private:
    bool is_foreground() const;
    bool wants_single_keys() const;
    TerminalReports::Reader reader() const;
    void make_raw();
    void restore_settings();
    void read_keys();
    void write_keys();

    int screen_;
    int outer_;
    bool is_stdin_;
    bool is_interactive_;
    termios original_{};
    Fd master_;
    std::string pending_keys_;
    EscapeFilter filter_;
    TerminalReports reports_;
    std::optional<HeldNotices> notices_;  ///< if they would go to this screen
    bool has_command_ended_ = false;
    bool was_interrupted_ = false;
    bool is_raw_ = false;
    bool has_hung_up_ = false;
    std::optional<Clock::time_point> suspend_key_at_;
};

}  // namespace agentbox
