#pragma once

#include "gate/confined/http/head.hpp"
#include "gate/confined/io/stream.hpp"

namespace agentbox::gate {

/// Reads one HTTP/1 message from a stream, and leaves what follows it there.
/// A malformed message throws a Failure.
class MessageReader {
public:
    enum class Kind { request, response, response_without_body };
    MessageReader(Stream& stream, Kind kind);
    ~MessageReader();

    /// False if the stream ends before the message begins.
    Task<bool> read_head();
    /// The next piece of the body, without its framing; empty at its end.
    Task<std::string> read_body();

    /// True if `read_body` would not have to wait.
    bool has_body_ready();
    /// Waits for `has_body_ready`. False once `deadline` has passed.
    Task<bool> wait_for_body(Clock::time_point deadline);

    Head& head();
    std::vector<Field>& trailers();
    /// True once the whole message has been parsed, though `has_unread_body` may still hold.
    bool is_done() const;
    bool has_unread_body() const;
    bool is_chunked() const;
    bool keeps_alive() const;
    std::optional<uint64_t> content_length() const;

private:
    /// Gives the parser what there is, or reads more. False if the stream ends before the message begins.
    Task<bool> advance();
    void parse_input();

    struct State;
    std::unique_ptr<State> state_;
};

std::string serialize(const Head& head);
/// Empty for no bytes, since an empty chunk would end the body.
std::string as_chunk(std::string_view bytes);
std::string last_chunk(const std::vector<Field>& trailers);
/// A whole response that tells of a failure and announces that the connection closes.
std::string failure_response(const Failure& failure);

}  // namespace agentbox::gate
