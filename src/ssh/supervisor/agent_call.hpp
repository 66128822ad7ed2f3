#pragma once

#include "ssh/shared/messages.hpp"
#include "ssh/supervisor/keyring.hpp"

namespace agentbox::ssh {

/// One signature that the caller's agent has been asked for. It may take a while: some keys want a touch.
class AgentCall {
public:
    /// The `proof` of a login goes first, for a key that `ssh-add -h` has tied to some hosts. Throws.
    AgentCall(const Identity& identity, const std::string& data, uint32_t flags, const SessionProof* proof);

    int descriptor() const { return socket_.get(); }
    /// Once the descriptor is readable: the agent's answer, if it is all there. Throws if it is no signature.
    std::optional<std::string> receive();

private:
    Fd socket_;
    std::string unread_;
    bool awaits_binding_;
};

}  // namespace agentbox::ssh
