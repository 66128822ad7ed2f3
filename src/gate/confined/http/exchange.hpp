#pragma once

#include "gate/confined/context.hpp"
#include "gate/confined/http/message.hpp"

namespace agentbox::gate {

/// Removes the fields that concern one connection only, and those that frame the body.
void strip_connection_fields(Head& head);

/// One allowed request on its way out, and its response on the way back. Both are framed anew, so
/// that the far side sees exactly the message that the gate saw.
class Exchange {
public:
    struct Terms {
        std::string upgrade;         ///< the protocol that the request asks for, if it may
        bool hides_secrets = false;  ///< the response is scrubbed
        bool is_reused = false;      ///< the upstream connection has served before
    };

    /// The head of `request` is ready to send, bar its framing.
    Exchange(Context& gate, Session& session, Stream& client, MessageReader& request, Upstream& upstream,
             const Terms& terms)
        : gate_(gate),
          session_(session),
          client_(client),
          request_(request),
          upstream_(upstream),
          terms_(terms) {}

    /// True if the client may send another request. An upstream that cannot take one is closed.
    Task<bool> run();

private:
    Task<> send_request();
    Task<> answer();
    Task<> pass_response();
    Task<> pass_final_response(MessageReader& response, bool has_body);
    Task<> pass_body(MessageReader& response, bool is_compressed, bool as_chunks);
    Task<> pass_upgraded(Head& head);
    Task<> pass_scrubbed_websocket();
    Task<> flush();
    std::string presentable(Head& head) const;
    void scrub(std::vector<Field>& fields) const;

    Context& gate_;
    Session& session_;
    Stream& client_;
    MessageReader& request_;
    Upstream& upstream_;
    const Terms& terms_;
    std::string output_;  ///< for the client
    bool request_is_sent_ = false;
    bool has_answered_ = false;
    bool client_stays_ = false;
    bool upstream_stays_ = false;
};

}  // namespace agentbox::gate
