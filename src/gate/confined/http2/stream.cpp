#include "gate/confined/http2/stream.hpp"

#include <charconv>
#include <cstring>

#include "gate/confined/http/grpc.hpp"
#include "gate/confined/http2/connection.hpp"
#include "sys/text.hpp"

namespace agentbox::gate {
namespace {

constexpr size_t most_unread_heads = 8;  // of interim responses, which no window limits
constexpr size_t largest_piece = 32 * 1024;

/// nghttp2 has checked that it is one.
template <typename Number>
Number number_in(std::string_view text) {
    Number number = 0;
    std::from_chars(text.data(), text.data() + text.size(), number);
    return number;
}

/// It may go into an HTTP/1 request line.
bool is_one_word(std::string_view text) {
    return !any_of(text, [](unsigned char c) { return c == ' ' || std::iscntrl(c) != 0; });
}

}  // namespace

Http2Stream::Http2Stream(Http2Connection& connection, int32_t id)
    : connection_(connection), id_(id), readable_(connection.loop()), writable_(connection.loop()) {
    connection_.add(*this);
}

Http2Stream::~Http2Stream() {
    // A client that has its whole answer may finish its request in peace. Some lose the answer otherwise.
    if (!is_end_sent_ || (!has_input_ended_ && !connection_.is_to_client())) cut(std::nullopt);
    connection_.consume(id_, input_.size());
    connection_.remove(*this, id_);
}

void Http2Stream::take_field(std::string_view name, std::string_view value) {
    arriving_bytes_ += name.size() + value.size();
    is_too_large_ |= arriving_bytes_ > largest_head || arriving_.fields.size() == most_fields;
    if (is_too_large_) return;
    const auto earlier = std::ranges::find(arriving_.fields, name, &Field::name);
    if (name == ":method") {
        arriving_.method = value;
    } else if (name == ":path") {
        arriving_.target = value;
    } else if (name == ":status") {
        arriving_.status = number_in<unsigned>(value);
    } else if (name == ":authority") {
        arriving_.fields.push_back({"host", std::string(value)});
    } else if (name == "cookie" && earlier != arriving_.fields.end()) {
        earlier->value.append("; ").append(value);  // RFC 9113, section 8.2.3
    } else if (name == "host" && earlier != arriving_.fields.end() && earlier->value == value) {
        // It repeats the authority. One that differs makes a second Host field, which is refused.
    } else if (!name.starts_with(':')) {  // the scheme is the connection's, whatever the client says
        arriving_.fields.push_back({std::string(name), std::string(value)});
    }
}

void Http2Stream::take_end_of_fields() {
    Head arrived = std::exchange(arriving_, {});
    arriving_bytes_ = 0;
    if (has_final_head_) {
        trailers_ = std::move(arrived.fields);
        if (is_too_large_) cut(std::nullopt);
        return;
    }
    if (heads_.size() == most_unread_heads) return cut(std::nullopt);
    has_final_head_ = !arrived.is_interim();
    arrived.is_from_http2 = true;
    heads_.push_back(std::move(arrived));
    readable_.wake_all();
}

void Http2Stream::take_data(std::string_view bytes) {
    input_ += bytes;
    readable_.wake_all();
}

void Http2Stream::take_end() {
    has_input_ended_ = !is_closed_;
    readable_.wake_all();
}

void Http2Stream::take_close(std::optional<uint32_t> reset_code) {
    if (std::exchange(is_closed_, true)) return;
    const bool is_complete = is_end_sent_ && has_input_ended_;
    if (!is_complete) reset_code_ = reset_code;
    readable_.wake_all();
    writable_.wake_all();
    if (!is_complete && on_cancel_) std::exchange(on_cancel_, nullptr)();
}

Task<bool> Http2Stream::read_head() {
    while (heads_.empty() && !is_closed_) co_await readable_.wait_until();
    if (heads_.empty()) co_return false;
    head_ = std::move(heads_.front());
    heads_.pop_front();
    if (is_too_large_ && connection_.is_to_client())
        throw Failure(Status::head_too_large, "the request's fields are too large");
    if (is_too_large_) throw Failure(Status::bad_gateway, "the response's fields are too large");
    if (!is_one_word(head_.method) || !is_one_word(head_.target))
        throw Failure(Status::bad_request, "the request's method or path is malformed");
    if (!head_.is_interim() && head_.count("Content-Length") > 0)
        content_length_ = number_in<uint64_t>(head_.get("Content-Length"));
    co_return true;
}

Task<bool> Http2Stream::wait_for_body(Clock::time_point deadline) {
    while (!has_body_ready() && !is_closed_ && Clock::now() < deadline)
        co_await readable_.wait_until(deadline);
    co_return has_body_ready();
}

Task<std::string> Http2Stream::read_body() {
    const bool is_ready = co_await wait_for_body(Clock::time_point::max());
    if (!is_ready) throw Disconnected();
    std::string piece = input_.substr(0, largest_piece);
    input_.erase(0, piece.size());
    if (input_.empty()) input_.shrink_to_fit();
    connection_.consume(id_, piece.size());
    co_return piece;
}

void Http2Stream::put_head(Head head, bool has_body) {
    if (is_closed_) return;
    ++unsent_heads_;
    is_end_put_ = !has_body && !head.is_interim();
    if (id_ != 0) return connection_.submit_response(id_, head, has_body);
    id_ = connection_.submit_request(*this, std::move(head), has_body);
}

void Http2Stream::put_body(std::string_view bytes) {
    if (!is_closed_ && !is_end_put_) output_ += bytes;
}

void Http2Stream::put_end(const std::vector<Field>& trailers) {
    trailers_to_send_ = trailers;
    is_end_put_ = true;
}

void Http2Stream::put_failure(const Failure& failure) {
    if (is_grpc(head_)) {
        // A gRPC client shows neither the body nor the fields of any other status.
        constexpr unsigned ok = 200;
        Head response{.status = ok, .fields = grpc_status_of(failure)};
        response.set("Content-Type", "application/grpc");
        return put_head(std::move(response), false);
    }
    const std::string text = failure_text(failure);
    put_head(failure_head(failure), head_.method != "HEAD");
    put_body(text);
    put_end({});
}

Task<> Http2Stream::flush() {
    const auto is_sent = [this] {
        return unsent_heads_ == 0 && output_.empty() && is_end_sent_ == is_end_put_;
    };
    if (!is_closed_) connection_.resume(id_);
    while (!is_sent() && !is_closed_) co_await writable_.wait_until();
    if (is_closed_ && !is_end_sent_) throw Disconnected();
}

size_t Http2Stream::give_data(std::span<uint8_t> space) {
    const size_t count = std::min(space.size(), output_.size() - output_given_);
    std::memcpy(space.data(), output_.data() + output_given_, count);
    output_given_ += count;
    if (count > 0 && output_given_ == output_.size()) {
        output_.clear();
        output_.shrink_to_fit();
        output_given_ = 0;
        writable_.wake_all();
    }
    return count;
}

void Http2Stream::note_sent(bool is_head, bool is_end) {
    if (is_head && unsent_heads_ > 0) --unsent_heads_;
    is_end_sent_ |= is_end;
    if (is_head || is_end) writable_.wake_all();
}

void Http2Stream::cut(std::optional<uint32_t> reset_code) {
    if (is_closed_) return;
    if (id_ != 0) connection_.submit_reset(id_, reset_code);
    take_close(std::nullopt);
}

void Http2Stream::watch(const std::function<void()>& on_cancel) {
    on_cancel_ = on_cancel;
    if (is_closed_ && on_cancel_) std::exchange(on_cancel_, nullptr)();
}

}  // namespace agentbox::gate
