#include "gate/confined/http/requests.hpp"

#include "gate/confined/http/exchange.hpp"
#include "gate/confined/http/http1.hpp"
#include "gate/confined/login/endpoint.hpp"
#include "sys/text.hpp"

namespace agentbox::gate {
namespace {

/// The streams of the whole gate that are over limits.connections, and are being told so. Each holds a head
/// and a window of input for as long as its client does not read.
constexpr size_t most_crowded_streams = 256;
size_t crowded_streams = 0;

[[noreturn]] void reject(const std::string& why) {
    throw Failure(Status::bad_request, why);
}

Endpoint target_of_connect(Peer& request) {
    const auto authority = Authority::parse(request.head().target);
    if (!authority || !authority->port || authority->user_info || !request.is_done())
        reject("CONNECT takes HOST:PORT and no body");
    return {authority->host, *authority->port};
}

/// After an upgrade no more requests are seen, so one to HTTP/2 would get round the rules.
std::string permitted_upgrade(const Head& head, bool any_protocol) {
    std::string wanted = lower_case(head.get("Upgrade"));
    const bool is_permitted =
        wanted == "websocket" || (any_protocol && wanted.find("h2") == std::string::npos);
    return is_permitted && contains(head.items("Connection"), "upgrade") ? wanted : "";
}

/// Some servers take the method or path from these instead, and some read '_' as '-'.
bool overrides_method_or_path(const Field& field) {
    constexpr std::array<std::string_view, 5> names{"x-http-method-override", "x-http-method",
                                                    "x-method-override", "x-original-url", "x-rewrite-url"};
    std::string name = lower_case(field.name);
    std::replace(name.begin(), name.end(), '_', '-');
    return contains(names, name);
}

/// The requests on one connection from the sandbox. Each goes through `serve_request`, in either version.
class WebConnection {
public:
    /// Without `tied_to`, each request names a whole URL.
    WebConnection(Context& gate, Session& session, std::optional<WebOrigin> tied_to)
        : gate_(gate), session_(session), tied_to_(std::move(tied_to)), upstreams_(gate, session) {}

    Upstreams& upstreams() { return upstreams_; }

    /// Gives the target of a CONNECT, which ends it.
    Task<std::optional<Endpoint>> serve(Stream& client, HttpVersion version) {
        std::exception_ptr failure;
        try {
            if (version == HttpVersion::http2) {
                co_await serve_http2(client);
            } else {
                co_await serve_http1(client);
            }
        } catch (const std::exception&) {
            failure = std::current_exception();
        }
        co_await upstreams_.close();
        if (failure) std::rethrow_exception(failure);
        co_return tunnel_target_;
    }

private:
    Task<> serve_http1(Stream& stream) {
        for (bool goes_on = true; goes_on;) {
            Http1Client client(stream);
            const Objection none;
            co_await serve_request(client, none);
            if (tunnel_target_) co_return;
            goes_on = client.stays();
        }
        co_await stream.socket().linger();
    }

    Task<> serve_http2(Stream& stream) {
        const Http2Connection::Handler handler = [this](Peer& client) { return serve_stream(client); };
        Http2Connection connection(session_.loop, stream, handler);
        co_await connection.run();
    }

    /// A stream costs what a connection does, and fails alone.
    Task<> serve_stream(Peer& client) {
        const Objection crowded = gate_.budget.open_stream();
        if (crowded) ++crowded_streams;
        try {
            // Without an answer, the stream is reset.
            if (!crowded || crowded_streams <= most_crowded_streams) co_await serve_request(client, crowded);
        } catch (const Failure& failure) {
            gate_.report(failure);
        } catch (const std::exception& error) {
            gate_.supervisor.warn(fmt::format("the gate dropped a request: {}", error.what()));
        }
        if (crowded) --crowded_streams;
        gate_.budget.close_stream();
    }

    Task<> serve_request(Peer& client, const Objection& objection) {
        Upstreams::Lease lease;
        Exchange::Terms terms;
        bool is_refused = false;
        try {
            const bool arrived = co_await client.read_head();
            if (!arrived) co_return;
            gate_.enforce(objection);
            if (client.head().method == "CONNECT" && !tied_to_) {
                tunnel_target_ = target_of_connect(client);
                co_return;
            }
            const WebRequest request = understand(client.head());
            const std::string host = agreed_host(client.head(), request);
            if (!tied_to_) co_await gate_.approvals.ask_if_denied(session_, request.target);
            gate_.enforce(session_.judge().judge_request(request));
            gate_.enforce(gate_.budget.admit_request(request.target.str(), Clock::now()));
            if (is_login_endpoint(gate_, request)) co_return co_await serve_login(client, request);
            const WebOrigin origin{request.target, request.scheme};
            lease = co_await upstreams_.lease(origin, client.version());
            terms = co_await prepare(client, request, host, lease);
        } catch (const Failure& failure) {
            gate_.report(failure);
            client.put_failure(failure);
            is_refused = true;
        }
        if (is_refused) co_return co_await client.flush();
        Exchange exchange(gate_, session_, client, *lease.server, terms);
        co_await exchange.run();
    }

    Task<> serve_login(Peer& client, const WebRequest& request) {
        std::string body;
        while (!client.is_done()) {
            body += co_await client.read_body();
            if (body.size() > largest_login_body) reject("the request is too large for a token endpoint");
        }
        WholeResponse answer = co_await answer_login_request(gate_, session_, request, client.head(), body);
        answer.head.set("Content-Length", std::to_string(answer.body.size()));
        client.put_head(std::move(answer.head), true);
        client.put_body(answer.body);
        client.put_end({});
        co_await client.flush();
    }

    /// What the request asks for. Every place in it that names a host must name the same one.
    WebRequest understand(const Head& head) {
        const bool is_for_server = head.target == "*" && head.method == "OPTIONS";
        if (lower_case(head.method) == "connect" || head.target.find('#') != std::string::npos)
            reject("the request's method or target is not allowed here");
        if (tied_to_ && (head.target.starts_with('/') || is_for_server))
            return {tied_to_->target, tied_to_->scheme, head.method, head.target};

        const auto url = Url::parse(head.target);
        if (!url || url->authority.user_info) reject("this is a proxy; ask it for a whole http or https URL");
        const Endpoint target{gate_.names.meaning_of(url->authority.host), url->endpoint().port};
        if (tied_to_) {
            gate_.enforce(judge_claim(tied_to_->target, "URL", target.host));
            if (WebOrigin{target, url->scheme} != *tied_to_)
                reject("the URL's scheme or port is not the connection's");
        }
        return {tied_to_ ? tied_to_->target : target, url->scheme, head.method, url->resource};
    }

    /// The Host field in normal form.
    std::string agreed_host(const Head& head, const WebRequest& request) {
        const Endpoint& target = request.target;
        if (head.count("Host") == 0 && head.is_http10)
            return target.port == default_port(request.scheme) ? target.host.in_url() : target.str();
        const auto claimed = Authority::parse(head.get("Host"));
        if (head.count("Host") != 1 || !claimed || claimed->user_info)
            reject("a request needs one valid Host field");
        const Endpoint named{gate_.names.meaning_of(claimed->host), claimed->port.value_or(target.port)};
        gate_.enforce(judge_claim(target, "Host field", named.host));
        if (named.port != target.port) reject("the port in the Host field is not the connection's");
        return claimed->port ? named.str() : named.host.in_url();
    }

    /// Rewrites the head of an allowed request for the server.
    Task<Exchange::Terms> prepare(Peer& client, const WebRequest& request, const std::string& host,
                                  const Upstreams::Lease& lease) {
        Head& head = client.head();
        const NetworkJudge& judge = session_.judge();
        const UpstreamProxy* forwarder = lease.forwarder;
        const bool logs_in_at_proxy = forwarder != nullptr && !forwarder->basic_token.empty();
        const bool has_credential = judge.has_credential(request.target);
        Exchange::Terms terms;
        terms.is_reused = lease.is_reused;
        terms.is_forwarded = forwarder != nullptr;
        terms.hides_secrets = has_credential || logs_in_at_proxy;
        // A server may merge trailers into the head, from which fields are removed below.
        terms.passes_trailers = !terms.hides_secrets && !judge.restricts_requests(request.target);
        if (client.connection() != nullptr && lease.server->connection() != nullptr) {
            terms.upgrade = permitted_upgrade(
                head, !terms.hides_secrets && judge.handling_of(request.target).any_protocol);
        }

        const bool takes_trailers = contains(head.items("TE"), "trailers");
        strip_connection_fields(head);
        if (takes_trailers) head.set("TE", "trailers");  // gRPC servers insist on it
        if (judge.restricts_requests(request.target)) {
            std::erase_if(head.fields, overrides_method_or_path);
        }
        if (terms.hides_secrets) {
            head.set("Accept-Encoding", "identity");
            for (const char* name :
                 {"Sec-WebSocket-Extensions", "grpc-accept-encoding", "connect-accept-encoding"})
                head.erase(name);
        }
        if (has_credential) {
            // An echo that is fetched in ranges would show the secret in pieces too small to recognise.
            for (const char* name : {"Range", "If-Range", "Request-Range"}) head.erase(name);
            co_await gate_.secrets.inject(request, head);
        }

        head.erase("Host");
        head.fields.insert(head.fields.begin(), {"Host", host});
        head.target =
            forwarder == nullptr ? request.resource : "http://" + request.target.str() + request.resource;
        if (logs_in_at_proxy) head.set("Proxy-Authorization", "Basic " + forwarder->basic_token);
        if (!terms.upgrade.empty()) {
            head.set("Connection", "Upgrade");
            head.set("Upgrade", terms.upgrade);
        }
        co_return terms;
    }

    Context& gate_;
    Session& session_;
    std::optional<WebOrigin> tied_to_;
    std::optional<Endpoint> tunnel_target_;
    Upstreams upstreams_;
};

}  // namespace

Objection judge_claim(const Endpoint& target, std::string_view place,
                      const std::optional<HostName>& claimed) {
    if (claimed == target.host) return std::nullopt;
    return Refusal{target.str(),
                   fmt::format("its {} names {}", place, claimed ? claimed->str() : "no valid host"),
                   "connect to the host that the request names"};
}

Task<> refuse_and_close(Stream& client, std::string answer) {
    co_await client.write(answer);
    co_await client.close_write();
    co_await client.socket().linger();
}

Task<> serve_origin(Context& gate, Session& session, Stream& client, const WebOrigin& origin,
                    HttpVersion version, StreamPtr connected) {
    WebConnection connection(gate, session, origin);
    if (connected) connection.upstreams().adopt(origin, {std::move(connected), nullptr, version});
    co_await connection.serve(client, version);
}

Task<> serve_tls(Context& gate, Session& session, StreamPtr client, const Endpoint& target,
                 const HostName& host, const ClientHello& hello) {
    const WebOrigin origin{target, Scheme::https};
    WebConnection connection(gate, session, origin);
    HttpVersion version = hello.offers_http2 ? HttpVersion::http2 : HttpVersion::http1;
    // The server chooses, as it would without the gate. But under a limit on requests, nothing is dialled
    // that has not been counted.
    if (hello.offers_http2 && hello.offers_http1 && !gate.setup.policy.limits.counts_requests())
        version = co_await connection.upstreams().connect_ahead(origin);
    const StreamPtr opened = co_await gate.tls.accept(std::move(client), *gate.authority, host, version);
    co_await connection.serve(*opened, version);
}

Task<std::optional<Endpoint>> serve_proxy_requests(Context& gate, Session& session, Stream& client) {
    WebConnection connection(gate, session, std::nullopt);
    co_return co_await connection.serve(client, HttpVersion::http1);
}

}  // namespace agentbox::gate
