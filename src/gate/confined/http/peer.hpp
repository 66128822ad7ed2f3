#pragma once

#include "gate/confined/http/head.hpp"
#include "gate/confined/io/stream.hpp"
#include "gate/confined/protocol.hpp"

namespace agentbox::gate {

/// The client or the server of one request: a turn on an HTTP/1 connection, or an HTTP/2 stream. The gate
/// reads one message from it and sends it one. Rules, secrets and scrubbing see only this, so they cannot
/// differ between the versions.
class Peer {
public:
    virtual ~Peer() = default;
    virtual HttpVersion version() const = 0;

    // What it sends. Reading throws a Failure at a malformed message, and Disconnected at a cut one.

    /// False if it ends before a message begins. After an interim response, reads the next.
    virtual Task<bool> read_head() = 0;
    /// An HTTP/2 request has its authority in a Host field.
    virtual Head& head() = 0;
    virtual std::optional<uint64_t> content_length() const = 0;
    /// The next piece of the body, without its framing; empty at its end.
    virtual Task<std::string> read_body() = 0;
    /// True if `read_body` would not have to wait.
    virtual bool has_body_ready() = 0;
    /// Waits for `has_body_ready`. False once `deadline` has passed.
    virtual Task<bool> wait_for_body(Clock::time_point deadline) = 0;
    /// True once all of the body has been read.
    virtual bool is_done() const = 0;
    virtual std::vector<Field>& trailers() = 0;
    /// Before the body is read: true unless the head is known to be all.
    bool has_more_than_head() { return !is_done() || !trailers().empty(); }

    // What it gets. Nothing is sure to leave before `flush`.

    /// The only field of `head` that frames a body is Content-Length, where that is known. An interim
    /// response has no body and no end.
    virtual void put_head(Head head, bool has_body) = 0;
    virtual void put_body(std::string_view bytes) = 0;
    virtual void put_end(const std::vector<Field>& trailers) = 0;
    /// For a client: a whole response that tells of `failure`.
    virtual void put_failure(const Failure& failure) = 0;
    /// Waits until the peer has room for what was put. Throws Disconnected.
    virtual Task<> flush() = 0;

    // Ending early.

    /// Makes whatever waits for it throw. An HTTP/2 peer is told `reset_code`, if there is one.
    virtual void cut(std::optional<uint32_t> reset_code) = 0;
    /// The error code with which an HTTP/2 peer has ended the stream.
    virtual std::optional<uint32_t> reset_code() const { return std::nullopt; }
    /// Has `on_cancel` called if an HTTP/2 peer gives the request up, or at once if it has.
    virtual void watch(const std::function<void()>& /*on_cancel*/) {}
    /// The connection itself, for after an upgrade. HTTP/2 has none to give.
    virtual Stream* connection() { return nullptr; }
};
using PeerPtr = std::unique_ptr<Peer>;

}  // namespace agentbox::gate
