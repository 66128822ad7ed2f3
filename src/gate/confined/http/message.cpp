// The only file that includes Beast, which is slow to compile.

// Beast 1.81 asserts a minimum length that a valid last chunk lacks if it arrives in pieces.
// No peer may be able to abort the supervisor.
#define BOOST_DISABLE_ASSERTS

#include "gate/confined/http/message.hpp"

#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/chunk_encode.hpp>
#include <boost/beast/http/message.hpp>
#include <variant>

#include "gate/confined/http/response_repair.hpp"

namespace agentbox::gate {
namespace {

namespace beast = boost::beast;
namespace http = beast::http;
using beast::error_code;
using Text = beast::string_view;

constexpr unsigned http10 = 10;
constexpr unsigned http11 = 11;

struct Parsed {
    Head head;
    std::string body;
    std::vector<Field> trailers;
    size_t field_bytes = 0;
};

template <bool is_request>
class Parser final : public http::basic_parser<is_request> {
public:
    explicit Parser(Parsed& parsed) : parsed_(parsed) {
        this->header_limit(largest_head);
        this->body_limit(UINT64_MAX);
    }

private:
    void on_request_impl(http::verb, Text method, Text target, int version, error_code&) override {
        parsed_.head = {.method = method, .target = target, .is_http10 = version == http10};
        parsed_.field_bytes = target.size();
    }
    void on_response_impl(int status, Text reason, int version, error_code&) override {
        parsed_.head = {
            .status = static_cast<unsigned>(status), .reason = reason, .is_http10 = version == http10};
    }
    void on_field_impl(http::field, Text name, Text value, error_code& error) override {
        // Beast's own limit holds for each call only, and not for trailers.
        auto& fields = this->is_header_done() ? parsed_.trailers : parsed_.head.fields;
        parsed_.field_bytes += name.size() + value.size();
        if (fields.size() == most_fields || parsed_.field_bytes > largest_head) {
            error = http::error::header_limit;
        } else {
            fields.push_back({name, value});
        }
    }
    size_t on_body_impl(Text bytes, error_code&) override {
        parsed_.body.append(bytes.data(), bytes.size());
        return bytes.size();
    }
    size_t on_chunk_body_impl(uint64_t, Text bytes, error_code& error) override {
        return on_body_impl(bytes, error);
    }
    void on_header_impl(error_code&) override {}
    void on_body_init_impl(const boost::optional<uint64_t>&, error_code&) override {}
    void on_chunk_header_impl(uint64_t, Text, error_code&) override {}
    void on_finish_impl(error_code&) override {}

    Parsed& parsed_;
};

void copy_fields(const std::vector<Field>& from, http::fields& to) {
    for (const Field& field : from) to.insert(field.name, field.value);
}

}  // namespace

struct MessageReader::State {
    State(Stream& its_stream, Kind kind) : stream(its_stream), parser(std::in_place_index<0>, parsed) {
        if (kind == Kind::request) return;
        parser.emplace<1>(parsed).skip(kind == Kind::response_without_body);
        repair.emplace(kind == Kind::response);
    }

    [[noreturn]] void reject(const error_code& error) const {
        if (parser.index() != 0)
            throw Failure(Status::bad_gateway, "the response is malformed: " + error.message());
        throw Failure(error == http::error::header_limit ? Status::head_too_large : Status::bad_request,
                      "the request is malformed: " + error.message());
    }

    template <typename Use>
    auto with_parser(Use use) {
        return std::visit(use, parser);
    }

    Stream& stream;
    Parsed parsed;
    std::variant<Parser<true>, Parser<false>> parser;
    std::optional<ResponseRepair> repair;
    std::string input;
    bool needs_more = true;
};

MessageReader::MessageReader(Stream& stream, Kind kind) : state_(std::make_unique<State>(stream, kind)) {}
MessageReader::~MessageReader() = default;

Task<bool> MessageReader::advance() {
    State& state = *state_;
    if (state.needs_more || state.input.empty()) {
        if (state.input.size() > largest_head) state.reject(http::error::header_limit);
        state.input.shrink_to_fit();
        const std::string more = co_await state.stream.read();
        if (more.empty()) {
            if (!state.with_parser([](auto& parser) { return parser.got_some(); })) co_return false;
            error_code error;
            state.with_parser([&](auto& parser) { parser.put_eof(error); });
            if (error) throw Disconnected();
            co_return true;
        }
        state.input += state.repair ? state.repair->feed(more) : more;
        if (state.input.empty()) co_return true;
    }
    parse_input();
    co_return true;
}

void MessageReader::parse_input() {
    State& state = *state_;
    error_code error;
    state.input.erase(0, state.with_parser([&](auto& parser) {
        parser.eager(parser.is_header_done());
        return parser.put(boost::asio::const_buffer(state.input.data(), state.input.size()), error);
    }));
    state.needs_more = error == http::error::need_more;
    if (error && !state.needs_more) state.reject(error);
    if (is_done()) state.stream.unread(std::exchange(state.input, {}));
}

bool MessageReader::has_body_ready() {
    if (!is_done() && !state_->needs_more && !state_->input.empty()) parse_input();
    return is_done() || !state_->parsed.body.empty();
}

Task<bool> MessageReader::wait_for_body(Clock::time_point deadline) {
    Stream& stream = state_->stream;
    while (!has_body_ready()) {
        if (Clock::now() >= deadline) co_return false;
        if (stream.is_quiet()) {
            co_await stream.socket().wait_for_input(deadline);
        } else {
            co_await advance();
        }
    }
    co_return true;
}

Task<bool> MessageReader::read_head() {
    while (!state_->with_parser([](auto& parser) { return parser.is_header_done(); })) {
        const bool has_begun = co_await advance();
        if (!has_begun) co_return false;
    }
    // Parties that disagree on where a message ends can be made to see different messages.
    const bool plainly_chunked = head().items("Transfer-Encoding") == std::vector<std::string>(1, "chunked");
    if (head().count("Transfer-Encoding") > 0 && (!plainly_chunked || head().is_http10))
        state_->reject(http::error::bad_transfer_encoding);
    co_return true;
}

Task<std::string> MessageReader::read_body() {
    while (state_->parsed.body.empty() && !is_done()) co_await advance();
    co_return std::exchange(state_->parsed.body, {});
}

Head& MessageReader::head() {
    return state_->parsed.head;
}

std::vector<Field>& MessageReader::trailers() {
    return state_->parsed.trailers;
}

bool MessageReader::is_done() const {
    return state_->with_parser([](auto& parser) { return parser.is_done(); });
}

bool MessageReader::has_unread_body() const {
    return !state_->parsed.body.empty();
}

bool MessageReader::is_chunked() const {
    return state_->with_parser([](auto& parser) { return parser.chunked(); });
}

bool MessageReader::keeps_alive() const {
    return state_->with_parser([](auto& parser) { return parser.keep_alive(); });
}

std::optional<uint64_t> MessageReader::content_length() const {
    const auto length = state_->with_parser([](auto& parser) { return parser.content_length(); });
    return length ? std::optional(*length) : std::nullopt;
}

std::string serialize(const Head& head) {
    const unsigned version = head.is_http10 ? http10 : http11;
    if (head.method.empty()) {
        http::response_header<> response;
        response.reason(head.reason);
        copy_fields(head.fields, response);
        return beast::buffers_to_string(http::fields::writer(response, version, head.status).get());
    }
    http::request_header<> request;
    request.method_string(head.method);
    request.target(head.target);
    copy_fields(head.fields, request);
    return beast::buffers_to_string(http::fields::writer(request, version, request.method()).get());
}

std::string as_chunk(std::string_view bytes) {
    if (bytes.empty()) return {};
    return beast::buffers_to_string(http::make_chunk(boost::asio::const_buffer(bytes.data(), bytes.size())));
}

std::string last_chunk(const std::vector<Field>& trailers) {
    http::fields fields;
    copy_fields(trailers, fields);
    return beast::buffers_to_string(http::make_chunk_last(fields));
}

std::string failure_response(const Failure& failure) {
    Head head = failure_head(failure);
    head.set("Connection", "close");
    return serialize(head) + failure_text(failure);
}

}  // namespace agentbox::gate
