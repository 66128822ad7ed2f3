#include "stdio/escape_filter.hpp"

#include <utility>

#include "stdio/escape_allowlist.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr char escape = '\x1b';
constexpr char cancel = '\x18';
constexpr char substitute = '\x1a';
constexpr char del = '\x7f';
constexpr std::string_view replacement = "\xef\xbf\xbd";
constexpr size_t longest_body = 4096;

bool is_c1(unsigned char code) {
    return code >= 0x80 && code < 0xa0;
}

size_t utf8_length(unsigned char first) {
    if (first >= 0xf0) return 4;
    return first >= 0xe0 ? 3 : 2;
}

/// Of the ASCII text at the start, with its line ends and padding.
size_t plain_length(std::string_view bytes) {
    size_t length = 0;
    for (const unsigned char byte : bytes) {
        if (byte >= del || (byte < ' ' && byte != '\r' && byte != '\n' && byte != '\0')) break;
        ++length;
    }
    return length;
}

}  // namespace

std::string EscapeFilter::feed(std::string_view bytes) {
    while (!bytes.empty()) {
        const size_t plain = state_ == State::ground && character_.empty() ? plain_length(bytes) : 0;
        shown_ += bytes.substr(0, plain);
        if (plain == bytes.size()) break;
        decode(bytes[plain]);
        bytes.remove_prefix(plain + 1);
    }
    return std::exchange(shown_, {});
}

void EscapeFilter::decode(unsigned char byte) {
    const bool continues = !character_.empty() && (byte & 0xc0) == 0x80;
    if (!continues && !std::exchange(character_, {}).empty()) take_text(replacement);
    if (byte < 0x80) return take_ascii(static_cast<char>(byte));
    if (!continues && is_c1(byte)) return take_c1(byte);
    character_ += static_cast<char>(byte);
    if (encoding_ == Encoding::single_byte) return take_text(std::exchange(character_, {}));
    if (character_.size() < utf8_length(character_.front())) return;
    const std::string whole = std::exchange(character_, {});
    if (whole.front() == '\xc2' && is_c1(byte)) return take_c1(byte);
    // A lax terminal could read an overlong form as a control character.
    take_text(valid_utf8(whole) == whole ? whole : replacement);
}

void EscapeFilter::take_c1(unsigned char code) {
    take_ascii(escape);
    take_ascii(static_cast<char>(code - 0x40));
}

void EscapeFilter::take_text(std::string_view character) {
    if (state_ == State::string) return;
    if (state_ == State::command) return collect(character);
    enter(State::ground);
    shown_ += character;
}

void EscapeFilter::take_ascii(char byte) {
    if (state_ == State::command_end) {
        if (byte == '\\' && body_.size() <= longest_body) shown_ += allowed_command(body_, "\x1b\\");
        enter(State::escape);
    }
    if (byte < ' ' || byte == del) return take_control(byte);
    if (state_ == State::escape) return take_escaped(byte);
    if (state_ != State::control) return take_text({&byte, 1});
    if (byte < '@') return collect({&byte, 1});
    if (body_.size() <= longest_body) shown_ += allowed_control(body_, byte);
    enter(State::ground);
}

void EscapeFilter::take_control(char byte) {
    if (byte == escape) {
        if (state_ != State::command) return enter(State::escape);
        state_ = State::command_end;
        return;
    }
    if (byte == cancel || byte == substitute) return enter(State::ground);
    if (state_ == State::command || state_ == State::string) {
        if (byte == '\a' && state_ == State::command && body_.size() <= longest_body)
            shown_ += allowed_command(body_, "\a");
        // A line's end counts too, or one stray byte would hide all that follows.
        if (byte == '\a' || byte == '\r' || byte == '\n') enter(State::ground);
        if (byte != '\r' && byte != '\n') return;
    }
    // From the bell to the two shifts. Among the others is ENQ, which asks for the answerback message.
    if (byte >= '\a' && byte <= '\x0f') shown_ += byte;
}

void EscapeFilter::take_escaped(char byte) {
    if (byte < '0') return collect({&byte, 1});
    if (body_.empty()) {
        if (byte == '[') return enter(State::control);
        if (byte == ']') return enter(State::command);
        // DCS, SOS, PM, APC and screen's window title. tmux and screen pass on what a DCS holds.
        if (contains(std::string_view("PX^_k"), byte)) return enter(State::string);
    }
    shown_ += allowed_escape(body_, byte);
    enter(State::ground);
}

void EscapeFilter::enter(State state) {
    state_ = state;
    body_.clear();
}

void EscapeFilter::collect(std::string_view bytes) {
    if (body_.size() <= longest_body) body_ += bytes;
}

}  // namespace agentbox
