#pragma once

#include <map>
#include <set>

#include "gate/confined/http2/stream.hpp"

struct nghttp2_session;

namespace agentbox::gate {

/// An HTTP/2 connection with a client or a server. nghttp2 parses it and checks its messages, and limits
/// floods of resets, pings, settings and continuations. This moves bytes between that and the streams.
class Http2Connection {
public:
    /// The most requests that one client's connection has under way.
    static constexpr uint32_t most_streams = 256;
    /// Serves one request. It need not catch anything.
    using Handler = std::function<Task<>(Peer& client)>;

    /// With a client.
    Http2Connection(Loop& loop, Stream& stream, Handler handler);
    /// With a server.
    Http2Connection(Loop& loop, Stream& stream, Scheme scheme);
    Http2Connection(const Http2Connection&) = delete;
    Http2Connection& operator=(const Http2Connection&) = delete;

    /// Carries it until it is closed and has no stream left.
    Task<> run();
    void close();
    /// Closes it as soon as it has no stream.
    void retire();
    /// True if the server would take another stream now.
    bool has_room() const;

    // For its streams.

    Loop& loop() { return loop_; }
    bool is_to_client() const { return static_cast<bool>(handler_); }
    void add(Http2Stream& stream);
    void remove(Http2Stream& stream, int32_t id);
    /// Gives the stream's id, or 0 if it has closed the stream.
    int32_t submit_request(Http2Stream& stream, Head head, bool has_body);
    void submit_response(int32_t id, const Head& head, bool has_body);
    void submit_reset(int32_t id, std::optional<uint32_t> code);
    /// The stream has something to send.
    void resume(int32_t id);
    /// Lets the peer send as many bytes again.
    void consume(int32_t id, size_t count);

private:
    struct Callbacks;
    struct SessionFree {
        void operator()(nghttp2_session* session) const;
    };

    void start_session();
    Task<> receive();
    Task<> send();
    Task<> handle(std::unique_ptr<Http2Stream> client);
    void end_streams();
    Http2Stream* find(int32_t id) const;

    Loop& loop_;
    Stream& stream_;
    Handler handler_;
    Scheme scheme_ = Scheme::https;
    std::unique_ptr<nghttp2_session, SessionFree> session_;
    Alarm has_output_;
    Alarm has_no_stream_;
    bool has_peer_settings_ = false;
    bool is_over_ = false;
    bool is_retired_ = false;
    std::set<Http2Stream*> streams_;
    std::map<int32_t, Http2Stream*> by_id_;
    std::set<int32_t> widened_;     ///< the streams with a large window
    std::vector<int32_t> arrived_;  ///< the requests whose head is whole, and that have no handler yet
    std::map<int32_t, std::unique_ptr<Http2Stream>> unhandled_;
};

}  // namespace agentbox::gate
