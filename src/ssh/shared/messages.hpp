#pragma once

// All that passes between the supervisor and the filter. The filter cannot ask for a signature over bytes of
// its choice: it names the parts of a login or of a commit's digest, and the supervisor puts them together.

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/frames.hpp"

namespace agentbox::ssh {

constexpr const char* process_name = "agentbox-ssh";

/// One host that --ssh grants.
struct KnownHost {
    std::string name;  ///< that a certificate must be for
    std::string user;  ///< empty: any
    std::vector<std::string> keys;
    std::vector<std::string> authorities;
    std::vector<std::string> revoked;
    std::vector<std::string> identities;  ///< the caller's public keys that may log in there
    void fields(auto& visit) { visit(name, user, keys, authorities, revoked, identities); }

    bool admits(const std::string& its_user, const std::string& identity) const;
};

// ---- To the filter.

/// Descriptor: the socket that listens inside.
struct Setup {
    std::vector<KnownHost> hosts;
    std::optional<std::string> signing_key;
    void fields(auto& visit) { visit(hosts, signing_key); }
};

/// To a Login or a GitSignature: the agent's message for the client.
struct Answer {
    std::string message;
    void fields(auto& visit) { visit(message); }
};

// ---- From the filter.

/// A server's proof that it took part in a session.
struct SessionProof {
    std::string host_key;
    std::string session;
    std::string signature;
    void fields(auto& visit) { visit(host_key, session, signature); }
};

struct Login {
    uint32_t host = 0;  ///< its place in the Setup
    SessionProof proof;
    std::string user;
    bool names_host_key = false;
    std::string algorithm;
    std::string identity;
    uint32_t flags = 0;
    void fields(auto& visit) { visit(host, proof, user, names_host_key, algorithm, identity, flags); }

    /// What is signed: the request of RFC 4252, section 7, or OpenSSH's host-bound form of it.
    std::string data() const;
};

struct GitSignature {
    std::string hash;
    std::string digest;
    uint32_t flags = 0;
    void fields(auto& visit) { visit(hash, digest, flags); }

    /// What is signed, as in PROTOCOL.sshsig, with the namespace "git".
    std::string data() const;
};

enum class Refusal : uint8_t { other_host, other_user, forwarding, no_signing, other_data, other_request };

using Message = std::variant<Setup, Answer, Login, GitSignature, Refusal>;
std::string encode(const Message& message);
Message decode(std::string_view bytes);
using Link = MessageStream<Message, encode, decode>;

}  // namespace agentbox::ssh
