#include "gate/confined/http/body_scrubber.hpp"

#include <utility>

#include "sys/text.hpp"

namespace agentbox::gate {
namespace {

[[noreturn]] void withhold() {
    throw Failure(Status::bad_gateway, "a response is withheld: its encoding cannot be searched for secrets");
}

/// The gate asks for no compression where it scrubs, but a server may compress all the same.
bool needs_inflating(const Head& response) {
    const std::string coding = lower_case(response.get("Content-Encoding"));
    if (coding.empty() || coding == "identity") return false;
    if (coding == "gzip" || coding == "x-gzip" || coding == "deflate") return true;
    withhold();
}

}  // namespace

BodyScrubber::BodyScrubber(const Substitutions& substitutions, Head& response, bool has_length)
    : inflater_(needs_inflating(response) ? std::make_unique<Inflater>() : nullptr),
      messages_(has_grpc_framing(response) ? std::make_unique<GrpcScrubber>(substitutions) : nullptr),
      keeps_length_(has_length && !inflater_ && !messages_),
      scrubber_(substitutions, keeps_length_ ? Scrubber::Length::kept : Scrubber::Length::free) {
    // As in gRPC-Web's text format, whose base64 would hide the compressed messages.
    const std::string message_coding = lower_case(response.get("grpc-encoding"));
    if (!messages_ && !message_coding.empty() && message_coding != "identity") withhold();
    if (inflater_) response.erase("Content-Encoding");
}

void BodyScrubber::feed(std::string bytes) {
    if (inflater_) return inflater_->feed(std::move(bytes));
    plain_ = std::move(bytes);
    unread_ = plain_;
}

std::optional<std::string> BodyScrubber::next() {
    if (unread_.empty()) {
        plain_ = inflater_ ? inflater_->next() : std::string();
        unread_ = plain_;
    }
    if (unread_.empty()) return std::nullopt;
    return messages_ ? messages_->take(unread_) : scrubber_.feed(std::exchange(unread_, {}));
}

std::string BodyScrubber::finish() {
    if ((inflater_ && inflater_->is_mid_stream()) || (messages_ && messages_->is_mid_message()))
        throw Disconnected();
    return scrubber_.finish();
}

}  // namespace agentbox::gate
