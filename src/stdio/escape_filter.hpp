#pragma once

#include <string>
#include <string_view>

namespace agentbox {

/// Reduces a command's output to what draws on a terminal: text, and the escape sequences of an allowlist.
///
/// A sequence is held back until it is whole, and is then written anew in its 7-bit form. So the terminal is
/// never left inside one, and cannot read the bytes in another way than we did.
class EscapeFilter {
public:
    enum class Encoding { utf8, single_byte };
    explicit EscapeFilter(Encoding encoding = Encoding::utf8) : encoding_(encoding) {}

    /// What may be shown of the next `bytes`. Of the requests for a report, it holds only those of
    /// terminal_reports.hpp, spelled as they are there.
    std::string feed(std::string_view bytes);

private:
    /// The states of ECMA-48. `command` is an OSC, and `string` any other control string.
    enum class State { ground, escape, control, command, command_end, string };

    void decode(unsigned char byte);
    void take_c1(unsigned char code);
    void take_text(std::string_view character);
    void take_ascii(char byte);
    void take_control(char byte);
    void take_escaped(char byte);
    void enter(State state);
    void collect(std::string_view bytes);

    Encoding encoding_;
    State state_ = State::ground;
    std::string character_;  ///< the start of one in UTF-8
    std::string body_;       ///< of the current sequence
    std::string shown_;
};

}  // namespace agentbox
