#include "policy/settings_text.hpp"

#include <boost/json.hpp>
#include <sstream>

#include "core/base/error.hpp"
#include "policy/profile_text.hpp"
#include "policy/toml_library.hpp"
#include "sys/json_text.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

namespace json = boost::json;

bool is_toml(std::string_view name) {
    return name.ends_with(".toml");
}

std::string toml_as_json(std::string_view name, std::string_view text) try {
    check_profile_text(text, std::string(name));
    std::ostringstream out;
    out << toml::json_formatter(toml::parse(text));
    return out.str();
} catch (const toml::parse_error& error) {
    fail("{}:{}: not valid TOML", name, error.source().begin.line);
}

toml::table to_table(const json::object& object);

/// Calls `take` with the TOML value.
template <typename Take>
void convert(const json::value& value, const Take& take);

toml::array to_array(const json::array& items) {
    toml::array array;
    for (const json::value& item : items) convert(item, [&](auto made) { array.push_back(std::move(made)); });
    return array;
}

toml::table to_table(const json::object& object) {
    toml::table table;
    for (const auto& member : object)
        convert(member.value(), [&](auto made) { table.insert(std::string(member.key()), std::move(made)); });
    return table;
}

template <typename Take>
void convert(const json::value& value, const Take& take) {
    if (value.is_object()) take(to_table(value.get_object()));
    if (value.is_array()) take(to_array(value.get_array()));
    if (value.is_string()) take(std::string(value.get_string()));
    if (value.is_bool()) take(value.get_bool());
    if (value.is_int64()) take(value.get_int64());
    if (value.is_double()) take(value.get_double());
}

}  // namespace

json::object parse_settings(std::string_view name, std::string_view text) {
    constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
    if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
    if (trim(text).empty()) return {};
    json::parse_options options;
    options.allow_comments = options.allow_trailing_commas = true;
    json::error_code error;
    // A comment on the last line needs its end.
    json::value value =
        json::parse(is_toml(name) ? toml_as_json(name, text) : std::string(text) + '\n', error, {}, options);
    if (error) fail("{}: not valid JSON: {}", name, error.message());
    if (!value.is_object()) fail("{}: not a JSON object", name);
    return std::move(value.get_object());
}

void check_settings_text(std::string_view name, std::string_view text) {
    parse_settings(name, text);
}

std::string write_settings(std::string_view name, const json::object& settings) {
    if (!is_toml(name)) return json_text(settings) + '\n';
    std::ostringstream out;
    out << toml::toml_formatter(to_table(settings), toml::format_flags::allow_unicode_strings) << '\n';
    return out.str();
}

}  // namespace agentbox
