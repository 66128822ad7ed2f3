#pragma once

#include <variant>

#include "target.hpp"

namespace agentbox::fuzz {

/// What holds for each of our binary protocols. Gives the message, if `bytes` are one.
template <typename Encode, typename Message>
std::optional<Message> check_wire_format(std::string_view bytes, Encode encode,
                                         Message (*decode)(std::string_view)) {
    auto message = accepted([&] { return decode(bytes); });
    if (!message) return std::nullopt;
    // Not the same bytes: a path comes back in its normal form, and a flag as 0 or 1.
    const std::string normal = encode(*message);
    require(encode(decode(normal)) == normal, "a message survives the trip");
    require(!accepted([&] { return decode(bytes.substr(0, bytes.size() - 1)); }) &&
                !accepted([&] { return decode(std::string(bytes) + '\0'); }),
            "neither a part nor an extension of a message is one");
    return message;
}

/// One of each kind that `Message` can hold.
template <typename Message, typename Encode>
std::vector<std::string> blank_messages(Encode encode) {
    return [&]<size_t... Index>(std::index_sequence<Index...> /*all*/) {
        return std::vector<std::string>{encode(Message(std::in_place_index<Index>))...};
    }
    (std::make_index_sequence<std::variant_size_v<Message>>());
}

}  // namespace agentbox::fuzz
