#pragma once

// The Model Context Protocol's messages, with no input or output. Revision 2026-07-28 has no handshake: each
// request names its version. Earlier ones agree on it once, in `initialize`. We serve both.

#include <boost/json.hpp>
#include <optional>

#include "core/base/error.hpp"

namespace agentbox::mcp {

namespace json = boost::json;

enum class Code {
    parse_error = -32700,
    invalid_request = -32600,
    method_not_found = -32601,
    invalid_params = -32602,
    internal_error = -32603,
    header_mismatch = -32020,
    unsupported_version = -32022,
};

/// Becomes a JSON-RPC error.
class ProtocolError : public Error {
public:
    ProtocolError(Code error_code, const std::string& message, json::value details = nullptr)
        : Error(message), code(error_code), data(std::move(details)) {}

    Code code;
    json::value data;
};

constexpr std::string_view stateless_version = "2026-07-28";
constexpr std::string_view version_key = "io.modelcontextprotocol/protocolVersion";

struct Request {
    json::value id;  ///< null for a notification
    std::string method;
    json::object params;
    bool is_stateless = false;

    /// Null if there is none.
    const json::value* meta(std::string_view key) const;
};

/// A parsed value takes 24 bytes and more, however short its text is.
constexpr size_t most_values = 100'000;

ProtocolError too_many_values();

struct Parsed {
    json::value message;
    bool is_cut = false;  ///< it has too many values, and only its outermost level is here, for the id
};

/// Throws.
Parsed parse_line(std::string_view line);
/// Null unless the message has an id that can be answered.
json::value id_of(const json::value& message);
/// Nothing for a response, since we ask nothing. Throws.
std::optional<Request> read_request(json::value message);
/// Throws if the request names a version that we cannot serve, or lacks what that version requires.
bool is_stateless(const Request& request);
/// Throws unless we serve it.
void require_version(std::string_view version);
/// The client's text, made short enough to repeat in a message.
std::string quoted(std::string_view text);

class Protocol {
public:
    Protocol(std::string server_version, std::string instructions, json::array tools);

    /// Settles which revision `request` speaks, and answers it unless it calls a tool. Throws.
    std::optional<json::object> answer(Request& request);
    bool takes_batches() const;
    /// Over HTTP each message says anew what its handshake agreed on.
    void assume(std::string_view version);

    json::object success(const Request& request, json::object result) const;
    json::object failure(const json::value& id, const ProtocolError& error) const;

private:
    json::object initialize(const Request& request);

    json::object server_info_;
    std::string instructions_;
    json::array tools_;
    std::string_view agreed_;  ///< empty before `initialize`
};

}  // namespace agentbox::mcp
