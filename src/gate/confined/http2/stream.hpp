#pragma once

#include <deque>

#include "gate/confined/http/peer.hpp"

namespace agentbox::gate {

class Http2Connection;

/// One HTTP/2 stream. Its connection tells it what arrives, and takes what it has to send.
///
/// It holds at most a window of input, since the peer is granted more only as the body is read, and its
/// output is what was put since the last flush.
class Http2Stream final : public Peer {
public:
    /// A stream to a server has no id until its head is put. `connection` outlives it.
    explicit Http2Stream(Http2Connection& connection, int32_t id = 0);
    Http2Stream(const Http2Stream&) = delete;
    Http2Stream& operator=(const Http2Stream&) = delete;
    ~Http2Stream() override;

    HttpVersion version() const override { return HttpVersion::http2; }
    Task<bool> read_head() override;
    Head& head() override { return head_; }
    std::optional<uint64_t> content_length() const override { return content_length_; }
    Task<std::string> read_body() override;
    bool has_body_ready() override { return !input_.empty() || has_input_ended_; }
    Task<bool> wait_for_body(Clock::time_point deadline) override;
    bool is_done() const override { return input_.empty() && has_input_ended_; }
    std::vector<Field>& trailers() override { return trailers_; }

    void put_head(Head head, bool has_body) override;
    void put_body(std::string_view bytes) override;
    void put_end(const std::vector<Field>& trailers) override;
    void put_failure(const Failure& failure) override;
    Task<> flush() override;

    void cut(std::optional<uint32_t> reset_code) override;
    std::optional<uint32_t> reset_code() const override { return reset_code_; }
    void watch(const std::function<void()>& on_cancel) override;

    // For the connection.

    void take_field(std::string_view name, std::string_view value);
    void take_end_of_fields();
    void take_data(std::string_view bytes);
    void take_end();
    /// The stream is over, in good order or not.
    void take_close(std::optional<uint32_t> reset_code);
    /// Moves output into `space`, and gives the count.
    size_t give_data(std::span<uint8_t> space);
    bool has_given_all() const { return is_end_put_ && output_.size() == output_given_; }
    const std::vector<Field>& trailers_to_send() const { return trailers_to_send_; }
    void note_sent(bool is_head, bool is_end);
    bool is_closed() const { return is_closed_; }

private:
    Http2Connection& connection_;
    int32_t id_;
    Alarm readable_;
    Alarm writable_;
    std::function<void()> on_cancel_;
    std::optional<uint32_t> reset_code_;
    bool is_closed_ = false;

    Head arriving_;
    size_t arriving_bytes_ = 0;
    bool is_too_large_ = false;
    bool has_final_head_ = false;
    std::deque<Head> heads_;  ///< not yet read
    Head head_;
    std::optional<uint64_t> content_length_;
    std::string input_;
    std::vector<Field> trailers_;
    bool has_input_ended_ = false;

    size_t unsent_heads_ = 0;
    std::string output_;
    size_t output_given_ = 0;
    std::vector<Field> trailers_to_send_;
    bool is_end_put_ = false;
    bool is_end_sent_ = false;
};

}  // namespace agentbox::gate
