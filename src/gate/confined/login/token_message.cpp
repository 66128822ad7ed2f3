#include "gate/confined/login/token_message.hpp"

#include <array>
#include <boost/json.hpp>
#include <boost/url/parse.hpp>

#include "policy/net_url.hpp"
#include "sys/base64.hpp"
#include "sys/text.hpp"

namespace agentbox::gate {
namespace {

namespace json = boost::json;
namespace urls = boost::urls;

constexpr size_t shortest_signature = 32;

std::optional<json::object> parse_object(std::string_view text) {
    json::error_code error;
    json::value value = json::parse(text, error);
    if (error || !value.is_object()) return std::nullopt;
    return std::move(value.get_object());
}

std::optional<json::object> parse_form(std::string_view body) {
    const std::string as_reference = '?' + std::string(body);
    const auto url = urls::parse_relative_ref(as_reference);
    if (!url || url->has_fragment()) return std::nullopt;
    urls::encoding_opts form;
    form.space_as_plus = true;
    json::object members;
    for (const auto& parameter : url->encoded_params()) {
        if (!parameter.key.empty()) members[parameter.key.decode(form)] = parameter.value.decode(form);
    }
    return members;
}

std::optional<json::object> decode_segment(std::string_view segment) {
    std::string text = replaced(replaced(segment, "-", "+"), "_", "/");
    text.append((4 - text.size() % 4) % 4, '=');
    return parse_object(from_base64(text).value_or(""));
}

json::value value_for(std::string_view variable, const TokenMessage& answer) {
    const std::string_view name = variable.substr(0, variable.find('/'));
    if (name.size() == variable.size())
        return answer.members.contains(name) ? answer.members.at(name) : nullptr;
    const json::value claims = claims_of(answer.text(name)).value_or(json::object());
    json::error_code error;
    const json::value* found = claims.find_pointer(variable.substr(name.size()), error);
    return found != nullptr ? *found : nullptr;
}

}  // namespace

std::optional<TokenMessage> TokenMessage::parse(std::string_view content_type, std::string_view body) {
    const std::string type = lower_case(trim(content_type.substr(0, content_type.find(';'))));
    if (type != json_type && type != form_type) return std::nullopt;
    auto parsed = type == json_type ? parse_object(body) : parse_form(body);
    if (!parsed) return std::nullopt;
    return TokenMessage{type == json_type ? Encoding::json : Encoding::form, std::move(*parsed)};
}

std::string_view TokenMessage::content_type() const {
    return encoding == Encoding::json ? json_type : form_type;
}

std::string TokenMessage::body() const {
    if (encoding == Encoding::json) return json::serialize(members);
    std::string form;
    for (const auto& member : members) {
        if (!form.empty()) form += '&';
        form += percent_encoded(member.key()) + '=' + percent_encoded(text(member.key()));
    }
    return form;
}

std::string TokenMessage::text(std::string_view name) const {
    const json::value* value = members.if_contains(name);
    return value != nullptr && value->is_string() ? std::string(value->get_string()) : "";
}

bool TokenMessage::is_plain() const {
    return !any_of(members, [](const json::key_value_pair& member) {
        return member.key().find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos ||
               member.value().is_structured();
    });
}

TokenMessage TokenMessage::harmless_part(const std::vector<std::string>& shown) const {
    constexpr std::array<std::string_view, 7> usual{
        "token_type",        "scope",    "expires_in", "refresh_token_expires_in", "error",
        "error_description", "error_uri"};
    TokenMessage part{encoding, {}};
    for (const auto& member : members) {
        const std::string_view name = member.key();
        if (member.value().is_number() || member.value().is_bool() || contains(usual, name) ||
            contains(shown, name))
            part.members.insert(member);
    }
    return part;
}

std::optional<json::object> claims_of(std::string_view token) {
    const std::vector<std::string_view> segments = split(token, '.');
    if (segments.size() != 3 || std::count(token.begin(), token.end(), '.') != 2 ||
        segments[2].size() < shortest_signature)
        return std::nullopt;
    const auto header = decode_segment(segments[0]);
    return header && header->contains("alg") ? decode_segment(segments[1]) : std::nullopt;
}

std::string_view secret_part_of(std::string_view token) {
    return claims_of(token) ? token.substr(token.rfind('.') + 1) : token;
}

std::string fill_in(std::string_view contents, const TokenMessage& answer) {
    constexpr std::string_view opening = "${";
    std::string filled;
    for (;;) {
        const size_t start = contents.find(opening);
        const size_t end = contents.find('}', start);
        if (end == std::string_view::npos) return filled.append(contents);
        const std::string_view variable = contents.substr(0, end).substr(start + opening.size());
        filled.append(contents.substr(0, start)).append(json::serialize(value_for(variable, answer)));
        contents.remove_prefix(end + 1);
    }
}

}  // namespace agentbox::gate
