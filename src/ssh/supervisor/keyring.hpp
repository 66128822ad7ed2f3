#pragma once

#include "ssh/supervisor/host_tools.hpp"

namespace agentbox::ssh {

/// A public key or certificate of the caller's, and who signs for it.
struct Identity {
    std::string key;
    std::string signer;  ///< the key as the agent holds it, which may lack the certificate
    Path agent;
};

/// Finds the caller's keys. One that lies in a file, and that no agent holds, goes into an ssh-agent that
/// lasts as long as this. So agentbox never reads a private key.
class Keyring {
public:
    /// The tools outlive it.
    explicit Keyring(const HostTools& tools) : tools_(tools) {}

    /// None if no agent answers there.
    const std::vector<Identity>& held_by(const std::string& agent);
    /// Of a private key's file, or of a public one's. Throws if the project could have chosen it.
    std::optional<std::string> public_key_in(const Path& file) const;
    /// The key of that file, from `agent` if that holds it. Nothing if it needs a passphrase.
    std::optional<Identity> unlock(const Path& file, const std::string& agent);
    std::optional<Identity> find(const std::string& key, const std::string& agent);

private:
    const Path& own_agent();

    const HostTools& tools_;
    std::map<std::string, std::vector<Identity>> held_;  ///< by the agent's socket
    std::optional<Path> own_agent_;
    Fd lifeline_;
};

/// How to give a key that has a passphrase to an agent.
std::string advice_to_add(const Path& file);

}  // namespace agentbox::ssh
