#pragma once

#include <functional>

#include "ssh/shared/encoding.hpp"
#include "ssh/shared/messages.hpp"

namespace agentbox::ssh {

/// What the filter can ask of the supervisor.
struct Outside {
    /// Takes a Login or a GitSignature, and gives the agent's answer.
    std::function<std::string(const Message&)> sign;
    std::function<void(Refusal)> refuse;
};

/// One connection to the sandbox's agent, and every decision on it. It does no input or output.
///
/// A new connection can list and use the signing key, for git alone. One that a granted host has bound to a
/// session can list and use the keys for that host, to log in to that session alone. After any other attempt
/// to bind it, a connection can do nothing.
class Client {
public:
    /// The arguments outlive it.
    Client(const Setup& setup, const Outside& outside) : setup_(setup), outside_(outside) {}

    /// Both are without their length. `now` counts seconds since 1970.
    std::string answer(std::string_view request, uint64_t now);

private:
    std::string bind(Reader request, uint64_t now);
    std::string list();
    std::string sign(Reader request);
    std::string log_in(std::string_view key, std::string_view data, uint32_t flags);
    std::string sign_for_git(std::string_view key, std::string_view data, uint32_t flags);
    std::string refuse(Refusal refusal) const;

    const Setup& setup_;
    const Outside& outside_;
    bool was_bound_ = false;  ///< or that was tried
    SessionProof proof_;
    std::vector<uint32_t> hosts_;  ///< those that the proof is good for; two aliases may name one server
};

}  // namespace agentbox::ssh
