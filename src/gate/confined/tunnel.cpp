#include "gate/confined/tunnel.hpp"

#include "gate/confined/http/message.hpp"
#include "gate/confined/http/requests.hpp"
#include "gate/confined/protocol.hpp"

namespace agentbox::gate {
namespace {

/// Reads the first bytes, and puts them back. Nothing if the client ends without sending any.
Task<std::optional<Protocol>> peek_protocol(Stream& client, const Endpoint& target, SupervisorLink* to_tell) {
    constexpr size_t most_reported = 512;
    std::string seen;
    std::optional<Protocol> protocol;
    while (!protocol) {
        const std::string more = co_await client.read();
        if (more.empty() && seen.empty()) co_return std::nullopt;
        seen += more;
        protocol = more.empty() ? Protocol::other : recognise(seen);
    }
    client.unread(seen);
    if (protocol == Protocol::other && to_tell != nullptr)
        to_tell->see({Event::Kind::first_bytes, target, false, seen.substr(0, most_reported)});
    co_return protocol;
}

/// As in SSH, SMTP or MySQL, but never in HTTP or TLS.
Task<bool> server_speaks_first(Stream& client, Stream& server) {
    const Limit<Duration> forever;
    while (client.is_quiet()) {
        if (!server.is_quiet()) co_return true;
        co_await client.socket().pollable().wait_first(Direction::read, forever, &server.socket().pollable());
    }
    co_return false;
}

}  // namespace

Task<std::optional<Failure>> Tunnel::open() {
    co_await gate_.approvals.ask_if_denied(session_, target_);
    co_return co_await judge_and_dial();
}

Task<std::optional<Failure>> Tunnel::judge_and_dial() {
    try {
        gate_.enforce(session_.judge().judge_connection(target_));
        handling_ = session_.judge().handling_of(target_);
        if (!handling_.open_tls || handling_.any_protocol)
            server_ = co_await gate_.dialer.open_tunnel(session_, target_);
    } catch (const Failure& failure) {
        gate_.report(failure);
        co_return failure;
    }
    co_return std::nullopt;
}

Task<> Tunnel::open_and_carry(SocketPtr client) {
    co_await gate_.approvals.ask_if_denied(session_, target_);
    handling_ = session_.judge().handling_of(target_);
    // Where only the web is allowed the client speaks first, and dialling can wait for that.
    if (!session_.judge().judge_connection(target_) && !handling_.any_protocol)
        co_return co_await carry(std::move(client));
    const std::optional<Failure> failure = co_await judge_and_dial();
    if (!failure) co_return co_await carry(std::move(client));

    const Limit<Duration> patience = std::chrono::milliseconds(500);
    const Pollable* spoke = co_await client->pollable().wait_first(Direction::read, patience);
    if (spoke == nullptr) co_return;
    const std::optional<Protocol> protocol = co_await peek_protocol(*client, target_, &gate_.supervisor);
    if (protocol == Protocol::http) co_await refuse_and_close(*client, failure_response(*failure));
}

Task<> Tunnel::carry(SocketPtr client) {
    if (handling_.forward_only) co_return co_await carry_unseen(*client);
    if (handling_.any_protocol) {
        const bool is_greeted = co_await server_speaks_first(*client, *server_);
        if (is_greeted) co_return co_await carry_unseen(*client);
    }
    const std::optional<Protocol> protocol = co_await peek_protocol(*client, target_, &gate_.supervisor);
    if (protocol == Protocol::tls) co_return co_await carry_tls(std::move(client));
    // Where any protocol may pass and nothing is counted, to read HTTP/2 could only get in its way.
    if (protocol == Protocol::http ||
        (protocol == Protocol::http2 && (handling_.open_tls || !handling_.any_protocol))) {
        const WebOrigin origin{target_, Scheme::http};
        const HttpVersion version = protocol == Protocol::http2 ? HttpVersion::http2 : HttpVersion::http1;
        co_return co_await serve_origin(gate_, session_, *client, origin, version, std::move(server_));
    }
    if (handling_.any_protocol) co_return co_await carry_unseen(*client);
    if (!protocol) co_return;
    const bool is_inspected =
        session_.judge().has_credential(target_) || session_.judge().restricts_requests(target_);
    gate_.enforce(Refusal{target_.str(), "it speaks neither TLS nor HTTP",
                          is_inspected ? "give it a HOST:PORT rule, and no credential or rule on paths"
                                       : "--allow-net " + target_.str()});
}

Task<> Tunnel::carry_tls(SocketPtr client) {
    const ClientHello hello = co_await gate_.tls.peek_hello(*client);
    const std::string& server_name = hello.server_name;
    HostName host = target_.host;
    // A hello with no name leaves the choice of site to a Host field that a closed tunnel hides.
    // By address, that would get round a deny rule on a name in `public` mode.
    const bool address_suffices = gate_.setup.policy.deny.empty() || session_.judge().has_rule_for(target_);
    const bool may_be_nameless =
        (target_.host.fixed_address() && address_suffices) || handling_.any_protocol || handling_.open_tls;
    if (!server_name.empty() || !may_be_nameless) {
        const auto claimed = HostName::parse(server_name);
        gate_.enforce(judge_claim(target_, "TLS hello", claimed));
        host = claimed.value_or(host);
    }
    if (!handling_.open_tls) {
        if (!server_) server_ = co_await gate_.dialer.open_tunnel(session_, target_);
        co_return co_await carry_unseen(*client);
    }

    if (!gate_.authority) {
        // There is none where every rule is for whole hosts, so this host's rules are for http:// alone.
        const Refusal refusal{target_.str(), "only plain HTTP is allowed there",
                              "--allow-net https://" + target_.str()};
        co_return gate_.enforce(refusal);
    }
    if (handling_.any_protocol && !hello.offers_http1 && !hello.offers_http2)
        co_return co_await carry_any_tls(std::move(client), host);
    server_.reset();
    co_await serve_tls(gate_, session_, std::move(client), target_, host, hello);
}

/// TLS is opened only to count requests, and may hold another protocol, as in IMAPS.
Task<> Tunnel::carry_any_tls(SocketPtr client, const HostName& host) {
    Secured secured = co_await gate_.tls.connect(std::move(server_), target_.host, Offer::nothing);
    server_ = std::move(secured.stream);
    const StreamPtr opened =
        co_await gate_.tls.accept(std::move(client), *gate_.authority, host, HttpVersion::http1);
    std::optional<Protocol> protocol;
    const bool is_greeted = co_await server_speaks_first(*opened, *server_);
    // What was encrypted may be a password, so the supervisor is not shown it.
    if (!is_greeted) protocol = co_await peek_protocol(*opened, target_, nullptr);
    if (protocol != Protocol::http && protocol != Protocol::http2) co_return co_await carry_unseen(*opened);
    const WebOrigin origin{target_, Scheme::https};
    const HttpVersion version = protocol == Protocol::http2 ? HttpVersion::http2 : HttpVersion::http1;
    co_await serve_origin(gate_, session_, *opened, origin, version, std::move(server_));
}

Task<> Tunnel::carry_unseen(Stream& client) {
    gate_.enforce(gate_.budget.admit_request(target_.str(), Clock::now()));
    co_await relay(session_, gate_.pipes, client, *server_);
}

}  // namespace agentbox::gate
