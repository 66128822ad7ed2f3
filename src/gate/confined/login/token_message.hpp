#pragma once

// The bodies that pass to and from an OAuth token endpoint (RFC 6749), as pure functions.

#include <boost/json/object.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace agentbox::gate {

constexpr std::string_view json_type = "application/json";
constexpr std::string_view form_type = "application/x-www-form-urlencoded";

/// A JSON object or a form. It is always written anew, so that the far side reads what the gate has read.
struct TokenMessage {
    enum class Encoding { json, form };
    Encoding encoding = Encoding::json;
    boost::json::object members;

    /// Nothing for any other type, or for a body that is not of its type.
    static std::optional<TokenMessage> parse(std::string_view content_type, std::string_view body);
    std::string_view content_type() const;
    std::string body() const;

    /// Empty if the member is missing or no string.
    std::string text(std::string_view name) const;
    /// False if some server could read it otherwise than we do, as by ignoring the case of a name.
    bool is_plain() const;
    /// Only numbers, booleans, the standard's members that hold no token, and those in `shown`.
    TokenMessage harmless_part(const std::vector<std::string>& shown) const;
};

/// The claims of a signed JWT; nothing for any other token.
std::optional<boost::json::object> claims_of(std::string_view token);
/// What makes a token usable: the signature of a signed JWT, and all of any other. It is always the end.
std::string_view secret_part_of(std::string_view token);

/// Puts JSON values in place of ${NAME} and ${NAME/JSON-POINTER}, which points into the claims of a JWT.
/// What is missing becomes null.
std::string fill_in(std::string_view contents, const TokenMessage& answer);

}  // namespace agentbox::gate
