#include "gate/confined/http/requests.hpp"

#include "gate/confined/http/exchange.hpp"
#include "sys/text.hpp"

namespace agentbox::gate {
namespace {

[[noreturn]] void reject(const std::string& why) {
    throw Failure(Status::bad_request, why);
}

Endpoint target_of_connect(const MessageReader& request, const Head& head) {
    const auto authority = Authority::parse(head.target);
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

/// The requests on one connection from the sandbox.
class WebConnection {
public:
    WebConnection(Context& gate, Session& session, Stream& client)
        : gate_(gate), session_(session), client_(client) {}

    void tie_to(const WebOrigin& origin, StreamPtr connected) {
        tied_to_ = connected_to_ = origin;
        upstream_.stream = std::move(connected);
    }

    Task<std::optional<Endpoint>> serve() {
        for (bool goes_on = true; goes_on;) {
            MessageReader request(client_, MessageReader::Kind::request);
            Exchange::Terms terms;
            std::string refusal;
            try {
                const bool arrived = co_await request.read_head();
                if (!arrived) co_return std::nullopt;
                if (request.head().method == "CONNECT" && !tied_to_)
                    co_return target_of_connect(request, request.head());
                co_await prepare(request.head(), terms);
            } catch (const Failure& failure) {
                gate_.report(failure);
                refusal = failure_response(failure);
            }
            if (!refusal.empty()) {
                co_await refuse_and_close(client_, refusal);
                co_return std::nullopt;
            }
            Exchange exchange(gate_, session_, client_, request, upstream_, terms);
            goes_on = co_await exchange.run();
        }
        co_await client_.socket().linger();
        co_return std::nullopt;
    }

private:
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

    /// Judges the request, connects for it, and rewrites its head for the server.
    Task<> prepare(Head& head, Exchange::Terms& terms) {
        const WebRequest request = understand(head);
        const std::string host = agreed_host(head, request);
        if (!tied_to_) co_await gate_.approvals.ask_if_denied(session_, request.target);
        const NetworkJudge& judge = session_.judge();
        gate_.enforce(judge.judge_request(request));
        gate_.enforce(gate_.budget.admit_request(request.target.str(), Clock::now()));

        const WebOrigin origin{request.target, request.scheme};
        terms.is_reused = upstream_.stream && connected_to_ == origin && upstream_.stream->is_quiet();
        if (!terms.is_reused) {
            upstream_.stream.reset();
            upstream_ = co_await gate_.dialer.open_web(session_, origin.target, origin.scheme);
            connected_to_ = origin;
        }
        const UpstreamProxy* forwarder = upstream_.forwarder;
        const bool logs_in_at_proxy = forwarder != nullptr && !forwarder->basic_token.empty();
        const bool has_credential = judge.has_credential(request.target);
        terms.hides_secrets = has_credential || logs_in_at_proxy;
        terms.upgrade =
            permitted_upgrade(head, !terms.hides_secrets && judge.handling_of(request.target).any_protocol);

        strip_connection_fields(head);
        if (judge.restricts_requests(request.target)) {
            std::erase_if(head.fields, overrides_method_or_path);
        }
        if (terms.hides_secrets) {
            head.set("Accept-Encoding", "identity");
            head.erase("Sec-WebSocket-Extensions");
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
    }

    Context& gate_;
    Session& session_;
    Stream& client_;
    std::optional<WebOrigin> tied_to_;
    std::optional<WebOrigin> connected_to_;
    Upstream upstream_;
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
                    StreamPtr connected) {
    WebConnection connection(gate, session, client);
    connection.tie_to(origin, std::move(connected));
    co_await connection.serve();
}

Task<std::optional<Endpoint>> serve_proxy_requests(Context& gate, Session& session, Stream& client) {
    WebConnection connection(gate, session, client);
    co_return co_await connection.serve();
}

}  // namespace agentbox::gate
