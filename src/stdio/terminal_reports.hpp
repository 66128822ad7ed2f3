#pragma once

#include <set>
#include <string>
#include <string_view>

namespace agentbox {

/// Whether `sequence` is one of the few queries that programs wait on. Their answers hold only numbers.
bool is_known_query(std::string_view sequence);

/// Keeps what a terminal types on a command's behalf from reaching any other program: the answers to those
/// queries, and reports of the mouse and the focus.
class TerminalReports {
public:
    /// Who would read what the terminal types now.
    enum class Reader {
        stranger,       ///< such as the caller's shell
        command_lines,  ///< the command, which reads whole lines and so awaits no answer
        command_keys,
    };

    /// Takes out of filtered `output` the requests that must not go to the terminal now. Returns our own
    /// answers to them.
    std::string intercept(std::string& output, Reader reader);
    /// The reports that the command has on.
    void switch_off(int screen);
    void switch_on_again(int screen);
    /// Reads and drops all that the terminal still has to say. It must be in raw mode.
    void discard_answers(int screen, int keyboard);

private:
    std::set<std::string_view> modes_;  ///< those that the command has on
    bool expects_answers_ = false;
};

}  // namespace agentbox
