#pragma once

#include "gate/confined/http/message.hpp"
#include "gate/confined/http/peer.hpp"

namespace agentbox::gate {

/// One turn on an HTTP/1 connection.
class Http1Peer : public Peer {
public:
    HttpVersion version() const override { return HttpVersion::http1; }
    Head& head() override { return reader_->head(); }
    std::optional<uint64_t> content_length() const override { return reader_->content_length(); }
    Task<std::string> read_body() override { return reader_->read_body(); }
    bool has_body_ready() override { return reader_->has_body_ready(); }
    Task<bool> wait_for_body(Clock::time_point deadline) override { return reader_->wait_for_body(deadline); }
    bool is_done() const override { return reader_->is_done() && !reader_->has_unread_body(); }
    std::vector<Field>& trailers() override { return reader_->trailers(); }

    void put_body(std::string_view bytes) override;
    void put_end(const std::vector<Field>& trailers) override;
    void put_failure(const Failure& failure) override;
    Task<> flush() override;
    void cut(std::optional<uint32_t> reset_code) override;
    Stream* connection() override { return &stream_; }

protected:
    explicit Http1Peer(Stream& stream) : stream_(stream) {}

    Stream& stream_;
    std::optional<MessageReader> reader_;
    std::string output_;
    bool sends_chunks_ = false;
    bool ends_by_closing_ = false;
    bool is_end_put_ = false;
    bool is_end_sent_ = false;
    bool is_cut_ = false;
};

/// A program in the sandbox.
class Http1Client final : public Http1Peer {
public:
    explicit Http1Client(Stream& stream);

    Task<bool> read_head() override { return reader_->read_head(); }
    void put_head(Head head, bool has_body) override;
    /// True if it may send another request.
    bool stays() const { return is_end_sent_ && !ends_by_closing_ && !is_cut_; }
};

class Http1Server final : public Http1Peer {
public:
    /// At its end it gives `stream` to `reuse`, if that can take another request.
    Http1Server(StreamPtr stream, std::function<void(StreamPtr)> reuse)
        : Http1Peer(*stream), owned_(std::move(stream)), reuse_(std::move(reuse)) {}
    ~Http1Server() override;

    Task<bool> read_head() override;
    void put_head(Head head, bool has_body) override;

private:
    StreamPtr owned_;
    std::function<void(StreamPtr)> reuse_;
    bool asks_for_head_ = false;
};

}  // namespace agentbox::gate
