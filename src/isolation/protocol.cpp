#include "isolation/protocol.hpp"

#include <cstring>

#include "sys/error.hpp"

namespace agentbox::protocol {
namespace {

// Both ends are the same binary, so values travel as they lie in memory, and lists behind their length.

template <typename Value>
concept Sequence = requires(Value value) {
    value.resize(0);
};

struct Writer {
    void operator()(auto&... values) { (put(values), ...); }

    template <typename Value>
    void put(const Value& value) {
        if constexpr (Sequence<Value>) {
            put(static_cast<uint32_t>(value.size()));
            for (const auto& item : value) put(item);
        } else {
            bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
        }
    }

    std::string bytes;
};

struct Reader {
    void operator()(auto&... values) { (take(values), ...); }

    template <typename Value>
    void take(Value& value) {
        if constexpr (Sequence<Value>) {
            uint32_t count = 0;
            take(count);
            require(count <= bytes.size());
            value.resize(count);
            for (auto& item : value) take(item);
        } else if constexpr (std::is_same_v<Value, bool>) {
            uint8_t byte = 0;
            take(byte);
            value = byte != 0;
        } else {
            require(sizeof value <= bytes.size());
            std::memcpy(&value, bytes.data(), sizeof value);
            bytes.remove_prefix(sizeof value);
        }
    }

    static void require(bool condition) {
        if (!condition) fail("the sandbox's init sent a malformed message");
    }

    std::string_view bytes;
};

template <size_t Index = 0>
Message blank_message(size_t type) {
    if constexpr (Index + 1 < std::variant_size_v<Message>) {
        if (type != Index) return blank_message<Index + 1>(type);
    }
    Reader::require(type == Index);
    return Message(std::in_place_index<Index>);
}

}  // namespace

std::string encode(Message message) {
    Writer writer;
    writer.put(static_cast<uint8_t>(message.index()));
    std::visit([&](auto& body) { body.fields(writer); }, message);
    return std::move(writer.bytes);
}

Message decode(std::string_view bytes) {
    Reader reader{bytes};
    uint8_t type = 0;
    reader.take(type);
    Message message = blank_message(type);
    std::visit([&](auto& body) { body.fields(reader); }, message);
    Reader::require(reader.bytes.empty());
    return message;
}

}  // namespace agentbox::protocol
