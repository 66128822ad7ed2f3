#pragma once

// The data types of RFC 4251, section 5.

#include <cstdint>
#include <string>
#include <string_view>

namespace agentbox::ssh {

/// Takes values off the front of some bytes. Throws if there are too few.
class Reader {
public:
    explicit Reader(std::string_view bytes) : rest_(bytes) {}

    std::string_view raw(size_t size);
    uint8_t byte() { return static_cast<uint8_t>(raw(1).front()); }
    uint32_t number();
    uint64_t long_number();
    std::string_view string() { return raw(number()); }

    std::string_view rest() const { return rest_; }
    void require_end() const;

private:
    std::string_view rest_;
};

std::string as_byte(uint8_t value);
std::string as_number(uint32_t value);
std::string as_string(std::string_view bytes);

/// The length of the agent message that `bytes` starts with, prefix included, or 0 if it is not all there.
/// Throws if it is too long.
size_t whole_message(std::string_view bytes);

/// The agent protocol's message numbers, from RFC 9987.
namespace number {
constexpr uint8_t failure = 5;
constexpr uint8_t success = 6;
constexpr uint8_t request_identities = 11;
constexpr uint8_t identities_answer = 12;
constexpr uint8_t sign_request = 13;
constexpr uint8_t sign_response = 14;
constexpr uint8_t extension = 27;
}  // namespace number

constexpr std::string_view session_bind = "session-bind@openssh.com";

}  // namespace agentbox::ssh
