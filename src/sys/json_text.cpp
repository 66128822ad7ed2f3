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
    return text;
}

}  // namespace agentbox
