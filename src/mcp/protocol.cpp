#include "mcp/protocol.hpp"

#include <array>

#include "sys/text.hpp"

namespace agentbox::mcp {
namespace {

constexpr std::array<std::string_view, 4> handshake_versions{"2025-11-25", "2025-06-18", "2025-03-26",
                                                             "2024-11-05"};
constexpr std::string_view only_version_with_batches = "2025-03-26";

constexpr std::string_view capabilities_key = "io.modelcontextprotocol/clientCapabilities";
constexpr std::string_view server_key = "io.modelcontextprotocol/serverInfo";

json::array supported_versions() {
    json::array versions(handshake_versions.begin(), handshake_versions.end());
    versions.insert(versions.begin(), json::value(stateless_version));
    return versions;
}

json::object capabilities() {
    return {{"tools", json::object()}};
}

/// For what we send back, which is copied several times.
bool is_short_string(const json::value& value) {
    constexpr size_t longest = size_t{64} << 10;
    return value.is_string() && value.get_string().size() <= longest;
}

/// What we say depends on the server's options, so it is not for another process to reuse.
json::object uncached(json::object result) {
    result["ttlMs"] = 0;
    result["cacheScope"] = "private";
    return result;
}

/// Calls `visit` with each byte, and whether it lies in a string.
void scan(std::string_view text, const auto& visit) {
    bool is_quoted = false;
    bool is_escaped = false;
    for (const char byte : text) {
        visit(byte, is_quoted);
        if (byte == '"' && !is_escaped) is_quoted = !is_quoted;
        is_escaped = is_quoted && byte == '\\' && !is_escaped;
    }
}

size_t count_values(std::string_view text) {
    size_t count = 0;
    scan(text, [&](char byte, bool is_quoted) {
        if (!is_quoted && (byte == ',' || byte == '[' || byte == '{')) ++count;
    });
    return count;
}

/// With every inner array and object emptied.
std::string outermost_level_of(std::string_view text) {
    std::string outline;
    ptrdiff_t depth = 0;
    scan(text, [&](char byte, bool is_quoted) {
        if (!is_quoted && (byte == ']' || byte == '}')) --depth;
        if (depth <= 1) outline += byte;
        if (!is_quoted && (byte == '[' || byte == '{')) ++depth;
    });
    return outline;
}

json::value parse(std::string_view text) {
    json::parse_options options;
    options.max_depth = 64;
    json::error_code error;
    json::value message = json::parse(text, error, {}, options);
    if (error) throw ProtocolError(Code::parse_error, fmt::format("not a line of JSON: {}", error.message()));
    return message;
}

}  // namespace

const json::value* Request::meta(std::string_view key) const {
    const json::value* all = params.if_contains("_meta");
    return all != nullptr && all->is_object() ? all->get_object().if_contains(key) : nullptr;
}

ProtocolError too_many_values() {
    return {Code::invalid_request, fmt::format("a message holds more than {} values", most_values)};
}

Parsed parse_line(std::string_view line) {
    if (count_values(line) <= most_values) return {parse(line)};
    const std::string outline = outermost_level_of(line);
    if (count_values(outline) > most_values) throw too_many_values();
    return {parse(outline), true};
}

json::value id_of(const json::value& message) {
    const json::value* id = message.is_object() ? message.get_object().if_contains("id") : nullptr;
    const bool is_valid = id != nullptr && (id->is_int64() || id->is_uint64() || is_short_string(*id));
    return is_valid ? *id : json::value();
}

std::optional<Request> read_request(json::value message) {
    const auto require = [](bool holds, const char* rule) {
        if (!holds) throw ProtocolError(Code::invalid_request, rule);
    };
    require(message.is_object(), "a message must be an object");
    Request request{id_of(message)};
    json::object& fields = message.get_object();
    if (!fields.contains("method") && (fields.contains("result") || fields.contains("error")))
        return std::nullopt;
    require(fields["jsonrpc"] == "2.0", "jsonrpc must be \"2.0\"");
    require(fields["method"].is_string(), "method must be a string");
    require(!fields.contains("id") || !request.id.is_null(),
            "id must be a string of up to 64 KiB, or an integer");
    request.method = std::string_view(fields["method"].get_string());
    json::value& params = fields["params"];
    if (params.is_object()) {
        request.params = std::move(params.get_object());
    } else if (!params.is_null() && !request.id.is_null()) {
        throw ProtocolError(params.is_array() ? Code::invalid_params : Code::invalid_request,
                            "params must be an object");
    }
    return request;
}

void require_version(std::string_view version) {
    if (version == stateless_version || contains(handshake_versions, version)) return;
    throw ProtocolError(
        Code::unsupported_version, "Unsupported protocol version",
        json::object{{"supported", supported_versions()}, {"requested", valid_utf8(version)}});
}

bool is_stateless(const Request& request) {
    const json::value* version = request.meta(version_key);
    if (version == nullptr) return false;
    if (!is_short_string(*version))
        throw ProtocolError(Code::invalid_params, fmt::format("{} must be a short string", version_key));
    const std::string_view wanted = version->get_string();
    require_version(wanted);
    if (wanted != stateless_version) return false;
    const json::value* offered = request.meta(capabilities_key);
    if (offered == nullptr || !offered->is_object())
        throw ProtocolError(Code::invalid_params, fmt::format("_meta needs the object {}", capabilities_key));
    return true;
}

std::string quoted(std::string_view text) {
    constexpr size_t longest = 100;
    return fmt::format("'{}{}'", valid_utf8(text.substr(0, longest)), text.size() > longest ? "..." : "");
}

Protocol::Protocol(std::string server_version, std::string instructions, json::array tools)
    : server_info_{{"name", "agentbox"}, {"version", std::move(server_version)}},
      instructions_(std::move(instructions)),
      tools_(std::move(tools)) {}

std::optional<json::object> Protocol::answer(Request& request) {
    const std::string& method = request.method;
    if (method == "initialize") return initialize(request);
    request.is_stateless = is_stateless(request);
    if (method == "ping" && !request.is_stateless) return json::object();
    if (!contains(std::array{"server/discover", "tools/list", "tools/call"}, method))
        throw ProtocolError(Code::method_not_found, fmt::format("there is no method {}", quoted(method)));
    if (!request.is_stateless && (agreed_.empty() || method == "server/discover")) {
        throw ProtocolError(
            Code::invalid_params,
            fmt::format("set {} to {} in _meta, or begin with initialize", version_key, stateless_version));
    }
    if (method == "tools/call") return std::nullopt;
    if (method == "server/discover") {
        return uncached({{"supportedVersions", supported_versions()},
                         {"capabilities", capabilities()},
                         {"instructions", instructions_}});
    }
    if (const json::value* cursor = request.params.if_contains("cursor");
        cursor != nullptr && !cursor->is_null())
        throw ProtocolError(Code::invalid_params, "the list has one page, so no cursor is valid");
    json::object list{{"tools", tools_}};
    return request.is_stateless ? uncached(std::move(list)) : list;
}

json::object Protocol::initialize(const Request& request) {
    const json::value* wanted = request.params.if_contains("protocolVersion");
    if (wanted == nullptr || !wanted->is_string())
        throw ProtocolError(Code::invalid_params, "initialize needs the string protocolVersion");
    // For a version that we lack we offer our newest, and the client decides.
    const auto* known = std::ranges::find(handshake_versions, std::string_view(wanted->get_string()));
    agreed_ = known == handshake_versions.end() ? handshake_versions.front() : *known;
    return {{"protocolVersion", agreed_},
            {"capabilities", capabilities()},
            {"serverInfo", server_info_},
            {"instructions", instructions_}};
}

void Protocol::assume(std::string_view version) {
    const auto* known = std::ranges::find(handshake_versions, version);
    agreed_ = known == handshake_versions.end() ? "" : *known;
}

bool Protocol::takes_batches() const {
    return agreed_ == only_version_with_batches;
}

json::object Protocol::success(const Request& request, json::object result) const {
    if (request.is_stateless) {
        result["resultType"] = "complete";
        result["_meta"].emplace_object()[server_key] = server_info_;
    }
    return {{"jsonrpc", "2.0"}, {"id", request.id}, {"result", std::move(result)}};
}

json::object Protocol::failure(const json::value& id, const ProtocolError& error) const {
    json::object details{{"code", static_cast<int>(error.code)}, {"message", valid_utf8(error.what())}};
    if (!error.data.is_null()) details["data"] = error.data;
    json::object response{{"jsonrpc", "2.0"}, {"id", id}, {"error", std::move(details)}};
    // JSON-RPC writes an unknown id as null. Since 2025-11-25, MCP leaves it out.
    if (id.is_null() && (agreed_.empty() || agreed_ == handshake_versions.front())) response.erase("id");
    return response;
}

}  // namespace agentbox::mcp
