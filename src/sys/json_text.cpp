#include "sys/json_text.hpp"

#include <fmt/format.h>

#include <boost/json.hpp>

namespace agentbox {
namespace {

namespace json = boost::json;

void append(std::string& text, const json::value& value) {
    const char* separator = "";
    if (const json::object* object = value.if_object()) {
        text += '{';
        for (const auto& member : *object) {
            text.append(std::exchange(separator, ",")).append(json::serialize(member.key())) += ':';
            append(text, member.value());
        }
        text += '}';
    } else if (const json::array* array = value.if_array()) {
        text += '[';
        for (const json::value& entry : *array) append(text += std::exchange(separator, ","), entry);
        text += ']';
    } else if (value.is_double() && std::isfinite(value.get_double())) {
        // Further digits are only the parser's rounding.
        text += fmt::format("{:.15g}", value.get_double());
    } else {
        text += json::serialize(value);
    }
}

}  // namespace

std::string json_text(const json::value& value) {
    std::string text;
    append(text, value);
    std::string escaped;
    escaped.reserve(text.size());
    for (const char each : text) {
        const auto byte = static_cast<unsigned char>(each);
        // In UTF-8, U+0080 to U+009F are C2 and the code.
        if (byte >= 0x80 && byte <= 0x9f && escaped.ends_with('\xc2')) {
            escaped.replace(escaped.size() - 1, 1, fmt::format("\\u{:04x}", byte));
        } else {
            escaped += each;
        }
    }
    return escaped;
}

}  // namespace agentbox
