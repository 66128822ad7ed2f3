// As in gate/confined/http/message.cpp. The linker keeps one copy of Beast's parser for both.
#define BOOST_DISABLE_ASSERTS

#include "mcp/http/syntax.hpp"

#include <openssl/crypto.h>

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <sstream>
#include <utility>

#include "sys/text.hpp"

namespace agentbox::mcp::http {
namespace {

namespace beast = boost::beast::http;
using beast::field;
using beast::status;

constexpr uint32_t longest_header = 16 << 10;
constexpr unsigned http_1_1 = 11;

[[noreturn]] void refuse(status code, const std::string& reason) {
    throw Refusal(static_cast<unsigned>(code), reason);
}

/// Empty if it is missing.
std::string single(const beast::fields& fields, const char* name) {
    if (fields.count(name) > 1)
        refuse(status::bad_request, fmt::format("the header {} is given twice", name));
    return std::string(fields[name]);
}

bool shows_token(std::string_view authorization, std::string_view token) {
    constexpr std::string_view scheme = "bearer ";
    if (lower_case(authorization.substr(0, scheme.size())) != scheme) return false;
    const std::string_view shown = trim(authorization.substr(scheme.size()));
    return shown.size() == token.size() && CRYPTO_memcmp(shown.data(), token.data(), token.size()) == 0;
}

beast::response_header<> header_for(unsigned code) {
    beast::response_header<> header;
    header.version(http_1_1);
    header.result(code);
    header.set(field::connection, "close");
    header.set(field::cache_control, "no-store");
    return header;
}

std::string text_of(const beast::response_header<>& header) {
    std::ostringstream text;
    text << header;
    return text.str();
}

std::string with_json(beast::response_header<> header, const std::string& json) {
    if (!json.empty()) header.set(field::content_type, "application/json");
    header.set(field::content_length, std::to_string(json.size()));
    return text_of(header) + json;
}

}  // namespace

struct RequestReader::Parser : beast::request_parser<beast::string_body> {};

RequestReader::RequestReader(const Setup& setup) : setup_(setup), parser_(std::make_unique<Parser>()) {
    parser_->header_limit(longest_header);
    parser_->body_limit(longest_body);
}

RequestReader::~RequestReader() = default;

std::optional<Post> RequestReader::feed(std::string_view bytes) {
    unread_ += bytes;
    while (!unread_.empty() && !parser_->is_done()) {
        boost::system::error_code error;
        unread_.erase(0, parser_->put(boost::asio::buffer(unread_), error));
        // A chunk's own header has no limit in Beast.
        if (error == beast::error::need_more && unread_.size() <= longest_header) break;
        if (error == beast::error::body_limit)
            refuse(status::payload_too_large,
                   fmt::format("a message is longer than {} MiB", longest_body >> 20));
        if (error == beast::error::header_limit || error == beast::error::need_more)
            refuse(status::request_header_fields_too_large, "the header is too long");
        if (error) refuse(status::bad_request, "the request is not HTTP");
        if (parser_->is_header_done() && !is_admitted_) admit();
    }
    if (!parser_->is_done()) return std::nullopt;
    auto& request = parser_->get();
    const std::string accepted = lower_case(std::string(request[field::accept]));
    return Post{.body = std::move(request.body()),
                .version = single(request, "MCP-Protocol-Version"),
                .method = single(request, "Mcp-Method"),
                .name = single(request, "Mcp-Name"),
                .session = single(request, "Mcp-Session-Id"),
                .takes_events = accepted.find("text/event-stream") != std::string::npos};
}

void RequestReader::admit() {
    const auto& request = parser_->get();
    if (request.count(field::origin) > 0 && !contains(setup_.origins, single(request, "Origin")))
        refuse(status::forbidden, "a web page may not use this server");
    if (!shows_token(single(request, "Authorization"), setup_.token))
        refuse(status::unauthorized, "send the server's token in the header Authorization, after Bearer");
    if (request.target() != "/mcp") refuse(status::not_found, "the endpoint is /mcp");
    if (request.method() != beast::verb::post)
        refuse(status::method_not_allowed, "the endpoint takes only POST");
    const std::string type = lower_case(single(request, "Content-Type"));
    if (trim(std::string_view(type).substr(0, type.find(';'))) != "application/json")
        refuse(status::unsupported_media_type, "Content-Type must be application/json");
    is_admitted_ = true;
    expects_continue_ = lower_case(single(request, "Expect")) == "100-continue";
}

bool RequestReader::take_expectation() {
    return std::exchange(expects_continue_, false);
}

std::string format_response(unsigned code, const std::string& json, const std::string& session) {
    auto header = header_for(code);
    if (!session.empty()) header.set("Mcp-Session-Id", session);
    return with_json(std::move(header), json);
}

/// No reason holds a client's text, or anything else that JSON would have to escape.
std::string format_refusal(const Refusal& refusal) {
    auto header = header_for(refusal.status);
    if (header.result() == status::unauthorized) header.set(field::www_authenticate, "Bearer");
    if (header.result() == status::method_not_allowed) header.set(field::allow, "POST");
    return with_json(
        std::move(header),
        fmt::format(R"({{"jsonrpc":"2.0","error":{{"code":-32600,"message":"{}"}}}})", refusal.what()));
}

std::string format_continue() {
    beast::response_header<> header;
    header.result(status::continue_);
    return text_of(header);
}

std::string format_start_of_events() {
    auto header = header_for(static_cast<unsigned>(status::ok));
    header.set(field::content_type, "text/event-stream");
    header.set("X-Accel-Buffering", "no");
    return text_of(header);
}

std::string format_event(const std::string& json) {
    return json.empty() ? ":\n\n" : fmt::format("event: message\ndata: {}\n\n", json);
}

}  // namespace agentbox::mcp::http
