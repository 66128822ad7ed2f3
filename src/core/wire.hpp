#pragma once

// Values as bytes. Both ends are the same binary, so plain values travel as they lie in memory, and lists
// behind their length. Anything else lists its parts, in a member `fields` or in a `fields_of` that is
// declared in this namespace.

#include <cstring>
#include <optional>
#include <string>
#include <utility>
#include <variant>

#include "core/base/error.hpp"
#include "core/base/path.hpp"

namespace agentbox::wire {

template <typename Part, typename Visitor>
requires requires(Part part, Visitor visit) {
    part.fields(visit);
}
void fields_of(Part& part, Visitor& visit) {
    part.fields(visit);
}

template <typename First, typename Second>
void fields_of(std::pair<First, Second>& pair, auto& visit) {
    visit(pair.first, pair.second);
}

template <typename Value, typename Visitor>
concept HasFields = requires(Value value, Visitor visit) {
    fields_of(value, visit);
};

template <typename Value>
concept Growable = requires(Value value) {
    value.emplace_back();
};

template <typename Value>
concept Map = requires {
    typename Value::mapped_type;
};

struct Writer {
    void operator()(auto&... values) { (put(values), ...); }

    void put(const std::string& text) {
        put(static_cast<uint32_t>(text.size()));
        bytes += text;
    }
    void put(const Path& path) { put(path.str()); }

    template <typename Value>
    void put(const std::optional<Value>& value) {
        put(value.has_value());
        if (value) put(*value);
    }

    template <typename... Choices>
    void put(const std::variant<Choices...>& value) {
        put(static_cast<uint8_t>(value.index()));
        std::visit([&](const auto& choice) { this->put(choice); }, value);
    }

    template <typename Value>
    void put(const Value& value) {
        if constexpr (Growable<Value> || Map<Value>) {
            put(static_cast<uint32_t>(value.size()));
            for (const auto& item : value) put(item);
        } else if constexpr (HasFields<Value, Writer>) {
            fields_of(const_cast<Value&>(value), *this);
        } else {
            static_assert(std::is_trivially_copyable_v<Value>);
            bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
        }
    }

    std::string bytes;
};

struct Reader {
    void operator()(auto&... values) { (take(values), ...); }

    std::string_view take_text() {
        uint32_t size = 0;
        take(size);
        require(size <= bytes.size());
        return std::exchange(bytes, bytes.substr(size)).substr(0, size);
    }
    void take(std::string& text) { text = take_text(); }
    void take(Path& path) { path = Path(take_text()); }
    void take(bool& flag) {
        uint8_t byte = 0;
        take(byte);
        flag = byte != 0;
    }

    template <typename Value>
    void take(std::optional<Value>& value) {
        bool is_there = false;
        take(is_there);
        value.reset();
        if (is_there) take(value.emplace());
    }

    template <typename... Choices>
    void take(std::variant<Choices...>& value) {
        uint8_t wanted = 0;
        take(wanted);
        require(wanted < sizeof...(Choices));
        uint8_t index = 0;
        ((index++ == wanted ? take(value.template emplace<Choices>()) : void()), ...);
    }

    template <typename Value>
    void take(Value& value) {
        if constexpr (Growable<Value> || Map<Value>) {
            uint32_t count = 0;
            take(count);
            require(count <= bytes.size());
            value.clear();
            while (count-- > 0) take_item(value);
        } else if constexpr (HasFields<Value, Reader>) {
            fields_of(value, *this);
        } else {
            static_assert(std::is_trivially_copyable_v<Value>);
            require(sizeof value <= bytes.size());
            std::memcpy(&value, bytes.data(), sizeof value);
            bytes.remove_prefix(sizeof value);
        }
    }

    void take_item(Growable auto& list) { take(list.emplace_back()); }

    template <Map Table>
    void take_item(Table& table) {
        typename Table::key_type key;
        take(key);
        take(table[key]);
    }

    void require(bool condition) const {
        if (!condition) fail("{} sent a malformed message", sender);
    }

    std::string_view bytes;
    std::string_view sender;
};

std::string encode(const auto& value) {
    Writer writer;
    writer.put(value);
    return std::move(writer.bytes);
}

/// Throws at anything but exactly one well-formed value.
template <typename Value>
Value decode(std::string_view bytes, std::string_view sender) {
    Reader reader{bytes, sender};
    Value value{};
    reader.take(value);
    reader.require(reader.bytes.empty());
    return value;
}

}  // namespace agentbox::wire
