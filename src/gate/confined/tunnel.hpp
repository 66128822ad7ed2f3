#pragma once

#include "gate/confined/context.hpp"

namespace agentbox::gate {

/// A connection to one target, whichever listener it came to.
class Tunnel {
public:
    Tunnel(Context& gate, Session& session, Endpoint target)
        : gate_(gate), session_(session), target_(std::move(target)) {}

    /// Judges the target and, unless each request must be judged first, connects. Gives the failure,
    /// for the proxy to tell in its own way.
    Task<std::optional<Failure>> open();
    /// The same for a client that cannot be answered until it has shown what it speaks.
    Task<> open_and_carry(SocketPtr client);
    /// After `open`: carries the client's bytes in the way that the rules demand.
    Task<> carry(SocketPtr client);

private:
    Task<std::optional<Failure>> judge_and_dial();
    Task<> carry_tls(SocketPtr client);
    Task<> carry_any_tls(SocketPtr client, const HostName& host);
    Task<> carry_unseen(Stream& client);

    Context& gate_;
    Session& session_;
    Endpoint target_;
    Handling handling_;
    StreamPtr server_;
};

}  // namespace agentbox::gate
