#pragma once

#include "gate/confined/context.hpp"
#include "gate/confined/http/peer.hpp"

namespace agentbox::gate {

class BodyScrubber;

/// Removes the fields that concern one connection only, and those that frame the body.
void strip_connection_fields(Head& head);

/// One allowed request on its way out, and its response on the way back. Both are framed anew, so
/// that the far side sees exactly the message that the gate saw.
class Exchange {
public:
    struct Terms {
        std::string upgrade;           ///< the protocol that the request asks for, if it may
        bool hides_secrets = false;    ///< the response is scrubbed
        bool is_reused = false;        ///< the server's connection has served before
        bool is_forwarded = false;     ///< the server is the caller's proxy
        bool passes_trailers = false;  ///< those of the request, which no rule sees
    };

    /// The client's head is ready to send, bar its framing.
    Exchange(Context& gate, Session& session, Peer& client, Peer& server, Terms terms)
        : gate_(gate), session_(session), client_(client), server_(server), terms_(std::move(terms)) {}
    Exchange(const Exchange&) = delete;
    Exchange& operator=(const Exchange&) = delete;
    ~Exchange() { client_.watch(nullptr); }

    /// Where it throws, it has cut both.
    Task<> run();

private:
    Task<> send_request();
    Task<> pass_hang_up(Stream& client, Stream& server);
    Task<> answer();
    Task<> pass_response_or_failure();
    Task<> pass_response();
    Task<> pass_final_response();
    Task<std::string> read_short_body(uint64_t length);
    Task<> pass_body(std::string piece, BodyScrubber* scrubber);
    Task<> pass_upgraded();
    Task<> pass_scrubbed_websocket(Stream& from, Stream& to);
    void put_head(Head head, bool has_body);
    void scrub(std::vector<Field>& fields) const;

    Context& gate_;
    Session& session_;
    Peer& client_;
    Peer& server_;
    Terms terms_;
    bool request_is_sent_ = false;
    bool has_answered_ = false;
    bool is_over_ = false;
};

}  // namespace agentbox::gate
