#pragma once

// All that the supervisor and the gate say to each other. The supervisor trusts none of what it hears.

#include <map>
#include <variant>

#include "core/base/path.hpp"
#include "core/frames.hpp"
#include "gate/shared/port_hints.hpp"
#include "gate/shared/upstream_proxy.hpp"
#include "policy/net_decision.hpp"
#include "sys/event_loop.hpp"

namespace agentbox::gate {

/// The gate is this binary, started under this name, with its channel as this descriptor.
constexpr const char* process_name = "agentbox-gate";
constexpr int channel_descriptor = 3;

constexpr size_t most_approval_requests = 32;  ///< for each command
constexpr size_t most_open_requests = 64;
constexpr size_t most_secret_values = 64;  ///< of one secret that is renewed
/// How long connections may go on once the last command has ended.
constexpr std::chrono::milliseconds closing_time{500};

/// Certificates in DER form.
using Roots = std::vector<std::string>;

/// A certificate authority in DER form.
struct EncodedAuthority {
    std::string key;
    std::string certificate;
    void fields(auto& visit) { visit(key, certificate); }
};

/// What one login has got from its token endpoint, after the latest refresh.
struct LoginTokens {
    static constexpr size_t id_length = 16;
    /// An id is part of a file's name, and comes from the sandbox.
    static bool is_id(std::string_view text);

    std::string id;  ///< which its placeholders hold
    std::string access_token;
    std::string refresh_token;
    std::string id_token;
    void fields(auto& visit) { visit(id, access_token, refresh_token, id_token); }
};

// From the supervisor.

/// Comes first.
struct Setup {
    NetworkPolicy policy;  ///< without the sources of the secrets
    bool may_ask = false;  ///< someone can approve what no rule allows
    int landlock_abi = 0;
    UpstreamProxies proxies;
    Roots roots;  ///< for verifying servers
    std::optional<EncodedAuthority> authority;
    std::map<std::string, std::string> placeholders;  ///< by the secret's name
    void fields(auto& visit) {
        visit(policy, may_ask, landlock_abi, proxies, roots, authority, placeholders);
    }
};

/// Comes with a listening socket, and says what it is for.
struct ListenerRole {
    enum class Kind {
        proxy,        ///< HTTP or SOCKS5, in which the client names the target
        resolver,     ///< DNS
        direct,       ///< leads to `target`
        unix_socket,  ///< leads to `path` on the host
        published,    ///< listens on the host, and leads to the port of `target` inside
        callback,     ///< the same for a login's browser, with one port on both sides
    };
    Kind kind = Kind::proxy;
    Endpoint target;
    Path path;
    void fields(auto& visit) { visit(kind, target, path); }
};

/// Nothing listens at this callback port inside any more.
struct CloseCallback {
    uint16_t port = 0;
};

/// After `agentbox net`. The gate answers with `RulesInForce`.
struct Rules {
    NetworkMode mode = NetworkMode::none;
    std::vector<NetworkRule> allow;
    std::vector<NetworkRule> deny;
    std::optional<NetworkRule> new_deny;  ///< the connections that it covers are cut
    void fields(auto& visit) { visit(mode, allow, deny, new_deny); }
};

/// The newest value of a secret.
struct SecretValue {
    std::string name;
    std::string value;
    Clock::time_point expires;
    void fields(auto& visit) { visit(name, value, expires); }
};

enum class Decision { withdrawn, no, once, run };
struct ApprovalReply {
    Endpoint target;
    Decision decision = Decision::no;
    void fields(auto& visit) { visit(target, decision); }
};

/// To the `Request` with this id.
struct Reply {
    uint64_t id = 0;
    int error = 0;
    std::vector<IpAddress> addresses;
    std::vector<Endpoint> name_servers;
    std::optional<LoginTokens> tokens;
    void fields(auto& visit) { visit(id, error, addresses, name_servers, tokens); }
};

/// A command has ended. The gate sends all that it has held back, and then `Flushed`.
struct Flush {
    bool is_last = false;  ///< it first gives its connections `closing_time`, and exits afterwards
};

using ToGate = std::variant<Setup, ListenerRole, CloseCallback, Rules, SecretValue, PortHints, ApprovalReply,
                            Reply, Flush>;

// From the gate.

/// A `Refusal` is a denial. This is how it reads, on stderr and in a 403.
std::string describe(const Refusal& refusal);

/// Trouble that is no denial.
struct Warning {
    std::string text;
    void fields(auto& visit) { visit(text); }
};

/// Something that the sandbox tried, whatever came of it.
struct Event {
    enum class Kind { look_up, connection, first_bytes };
    Kind kind = Kind::look_up;
    std::optional<Endpoint> target;  ///< a look-up has port 0, and no target if its name is no host name
    bool is_denied = false;
    std::string text;  ///< the name as it was asked for, or the bytes
    void fields(auto& visit) { visit(kind, target, is_denied, text); }
};

/// What has passed since the last such message for this target.
struct Traffic {
    std::string target;
    uint64_t connections = 0;
    uint64_t sent = 0;
    uint64_t received = 0;
    void fields(auto& visit) { visit(target, connections, sent, received); }
};

struct SecretUse {
    std::string name;
    std::string target;
    void fields(auto& visit) { visit(name, target); }
};

/// Connections to this denied target are waiting for an `ApprovalReply`.
struct ApprovalRequest {
    Endpoint target;
    void fields(auto& visit) { visit(target); }
};

/// For what needs a file, a program or another kind of socket.
struct Request {
    enum class Kind {
        read_resolver_files,  ///< the addresses of `subject` in /etc/hosts, and the servers of resolv.conf
        list_own_addresses,   ///< those of the host's interfaces
        connect_socket,       ///< a connection to `subject`, which --socket must have named
        renew_secret,         ///< a `SecretValue` for `subject` comes before the reply, unless that fails
        ipv4_socket_inside,   ///< a new TCP socket in the sandbox's network
        ipv6_socket_inside,
        // For the login that `subject` names.
        lock_login,       ///< EWOULDBLOCK, or the lock is the gate's until it sends `LoginUnlocked`
        read_tokens,      ///< those with the id in `tokens`, if there are any
        save_tokens,      ///< after a refresh
        save_new_tokens,  ///< with `shared_file`
        forget_tokens,
    };
    uint64_t id = 0;
    Kind kind = Kind::read_resolver_files;
    std::string subject;
    LoginTokens tokens;
    std::string shared_file;  ///< the login's `contents`, filled in with placeholders
    void fields(auto& visit) { visit(id, kind, subject, tokens, shared_file); }
};

struct LoginUnlocked {
    std::string name;
    void fields(auto& visit) { visit(name); }
};

struct RulesInForce {};

struct Flushed {};

using FromGate = std::variant<Refusal, Warning, Event, Traffic, SecretUse, ApprovalRequest, Request,
                              LoginUnlocked, RulesInForce, Flushed>;

using Message = std::variant<ToGate, FromGate>;
std::string encode(const Message& message);
/// Throws at a malformed one.
Message decode(std::string_view bytes);
using Channel = MessageStream<Message, encode, decode>;

}  // namespace agentbox::gate
