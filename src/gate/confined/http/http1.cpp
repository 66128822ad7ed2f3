#include "gate/confined/http/http1.hpp"

namespace agentbox::gate {

void Http1Peer::put_body(std::string_view bytes) {
    if (sends_chunks_) {
        output_ += as_chunk(bytes);
    } else {
        output_ += bytes;
    }
}

void Http1Peer::put_end(const std::vector<Field>& trailers) {
    if (sends_chunks_) output_ += last_chunk(trailers);
    is_end_put_ = true;
}

void Http1Peer::put_failure(const Failure& failure) {
    output_ += failure_response(failure);
    is_end_put_ = ends_by_closing_ = true;
}

Task<> Http1Peer::flush() {
    const std::string bytes = std::exchange(output_, {});
    co_await stream_.write(bytes);
    if (!is_end_put_ || std::exchange(is_end_sent_, true)) co_return;
    if (ends_by_closing_) co_await stream_.close_write();
}

void Http1Peer::cut(std::optional<uint32_t> /*reset_code*/) {
    is_cut_ = true;
    stream_.socket().pollable().close();
}

Http1Client::Http1Client(Stream& stream) : Http1Peer(stream) {
    reader_.emplace(stream, MessageReader::Kind::request);
}

void Http1Client::put_head(Head head, bool has_body) {
    const Head& request = reader_->head();
    head.is_http10 = false;
    if (head.is_interim()) {
        if (!request.is_http10 || head.status == switching_protocols) output_ += serialize(head);
        return;
    }
    const bool lacks_length =
        request.method != "HEAD" && status_allows_body(head.status) && head.count("Content-Length") == 0;
    if (lacks_length && !has_body) head.set("Content-Length", "0");
    sends_chunks_ = lacks_length && has_body && !request.is_http10;
    if (sends_chunks_) head.set("Transfer-Encoding", "chunked");
    ends_by_closing_ = !is_done() || !reader_->keeps_alive() || request.is_http10;
    if (ends_by_closing_) head.set("Connection", "close");
    output_ += serialize(head);
}

Http1Server::~Http1Server() {
    if (is_end_sent_ && !is_cut_ && reader_ && reader_->is_done() && !reader_->head().is_interim() &&
        reader_->keeps_alive())
        reuse_(std::move(owned_));
}

Task<bool> Http1Server::read_head() {
    reader_.emplace(
        stream_, asks_for_head_ ? MessageReader::Kind::response_without_body : MessageReader::Kind::response);
    return reader_->read_head();
}

void Http1Server::put_head(Head head, bool has_body) {
    asks_for_head_ = head.method == "HEAD";
    sends_chunks_ = has_body && head.count("Content-Length") == 0;
    if (sends_chunks_) head.set("Transfer-Encoding", "chunked");
    // HTTP/2 needs no length for an empty body, but many HTTP/1 servers insist on one.
    const bool usually_has_body = head.method == "POST" || head.method == "PUT" || head.method == "PATCH";
    if (head.is_from_http2 && usually_has_body && !has_body) head.set("Content-Length", "0");
    if (head.count("TE") > 0) head.fields.push_back({"Connection", "TE"});
    output_ += serialize(head);
}

}  // namespace agentbox::gate
