// The server behind Streamable HTTP: the rules of that transport which depend on a message's contents.

#include "mcp/server.hpp"

#include <netinet/in.h>

#include "gate/shared/socket_address.hpp"
#include "mcp/dispatcher.hpp"
#include "mcp/ending_signals.hpp"
#include "mcp/http/messages.hpp"
#include "mcp/http/token.hpp"
#include "sys/base64.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox::mcp {
namespace {

using namespace http;

static_assert(longest_body == longest_message);
constexpr std::string_view version_without_header = "2025-03-26";
enum Status : unsigned { ok = 200, accepted = 202, bad_request = 400, not_found = 404 };

struct Port {
    Fd listener;
    std::string origin;
    uint16_t number = 0;
};

/// ADDRESS:PORT, or PORT alone. Port 0 takes any that is free.
Port listen_on_loopback(std::string_view written) {
    const size_t colon = written.rfind(':');
    const auto name =
        HostName::parse(colon == std::string_view::npos ? "127.0.0.1" : written.substr(0, colon));
    const std::optional<IpAddress> address = name ? name->fixed_address() : std::nullopt;
    const std::string_view digits = written.substr(colon + 1);
    const std::optional<uint16_t> wanted = digits == "0" ? std::optional<uint16_t>(0) : parse_port(digits);
    if (!address || !wanted)
        fail("--listen: '{}' is not of the form ADDRESS:PORT, as in 127.0.0.1:49990", written);
    if (!address->is_loopback()) {
        fail(
            "--listen: {} is not on loopback, and the token would travel in clear text; listen on 127.0.0.1, "
            "and reach that through ssh -L or a TLS proxy",
            address->str());
    }
    const gate::SocketAddress place(*address, *wanted);
    Fd listener(
        check(socket(place.family(), SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "make a socket"));
    if (!gate::listen_at(listener.get(), place))
        fail("{}; choose another port with --listen", SystemError("listen on", errno, written).what());
    sockaddr_in6 bound{};  // the port lies at the same place for IPv4
    socklen_t size = sizeof bound;
    check(getsockname(listener.get(), reinterpret_cast<sockaddr*>(&bound), &size), "listen on", written);
    const uint16_t number = ntohs(bound.sin6_port);
    return {std::move(listener), "http://" + Endpoint{HostName(*address), number}.str(), number};
}

std::string decoded(const std::string& header) {
    constexpr std::string_view start = "=?base64?";
    constexpr std::string_view end = "?=";
    if (!header.starts_with(start) || !header.substr(start.size()).ends_with(end)) return header;
    return from_base64(header.substr(start.size(), header.size() - start.size() - end.size())).value_or("");
}

void require_mirrored(std::string_view header, const std::string& value, const json::value& in_body) {
    if (in_body.is_string() && !value.empty() && std::string_view(in_body.get_string()) == value) return;
    throw ProtocolError(Code::header_mismatch,
                        fmt::format("the header {} is missing, or does not match the body", header));
}

/// One POST, until it is answered.
struct Exchange {
    Post post;
    bool is_well_formed = false;
    std::string new_session;

    bool is_of_stateless_client() const { return post.version == stateless_version; }

    void check(const Request& request) {
        if (const json::value* version = request.meta(version_key))
            require_mirrored("MCP-Protocol-Version", post.version, *version);
        if (!post.version.empty()) require_version(post.version);
        if (is_of_stateless_client()) {
            if (!is_stateless(request))
                throw ProtocolError(Code::invalid_params, fmt::format("_meta needs {}", version_key));
            require_mirrored("Mcp-Method", post.method, json::value(request.method));
            const json::value* name =
                request.method == "tools/call" ? request.params.if_contains("name") : nullptr;
            if (name != nullptr) require_mirrored("Mcp-Name", decoded(post.name), *name);
        } else if (request.method == "initialize") {
            // We keep nothing under it. It only tells this client's request ids from another's.
            new_session = random_name(26);
        }
        is_well_formed = true;
    }

    Status status_for(const std::string& text, std::optional<Code> failure) const {
        if (!failure) return text.empty() ? accepted : ok;
        if (!is_well_formed) return bad_request;
        // To an earlier client, 404 means that its session is over.
        return failure == Code::method_not_found && is_of_stateless_client() ? not_found : ok;
    }
};

class HttpServer {
public:
    HttpServer(Sandboxes& sandboxes, const std::string& version)
        : sandboxes_(sandboxes), dispatcher_(sandboxes, version) {}

    void open(const Setup& setup, const Fd& listener) { link_.post(setup, {listener.get()}); }

    int run() {
        for (Poller poller; !signals_.exit_code() && !link_.has_ended(); poller.wait()) {
            signals_.watch(poller);
            link_.watch_backlog(poller);
            poller.on_readable(link_.descriptor(), [this] {
                if (auto received = link_.receive()) hear(std::move(received->message));
            });
            dispatcher_.watch(poller);
        }
        if (link_.has_ended()) notice("the process that serves the port has ended; start the server again");
        front_.end();
        dispatcher_.cancel_all();
        sandboxes_.stop(true);
        return signals_.exit_code().value_or(exit_code::killed);
    }

private:
    static std::string scope_of(ExchangeId id) { return fmt::format("exchange {}", id); }

    void hear(Message message) {
        if (const auto* gone = std::get_if<HangUp>(&message))
            return dispatcher_.cancel_all(scope_of(gone->id));
        auto* post = std::get_if<Post>(&message);
        if (post == nullptr) fail("the HTTP front sent a message out of turn");
        const std::string body = std::move(post->body);
        const ExchangeId id = post->id;
        const auto exchange = std::make_shared<Exchange>(Exchange{*post});
        // A client with a session cancels by a notification, and any other by hanging up.
        const bool has_session = !post->session.empty() && !exchange->is_of_stateless_client();
        dispatcher_.protocol().assume(post->version.empty() ? version_without_header : post->version);
        const auto respond = [this, id, exchange](const std::string& text, std::optional<Code> failure) {
            link_.post(Response{id, exchange->status_for(text, failure), text,
                                failure ? "" : exchange->new_session});
        };
        dispatcher_.hear(body, {has_session ? "session " + post->session : scope_of(id),
                                [this, id](const std::string& text) {
                                    link_.post(Event{id, text});
                                },
                                respond, [exchange](const Request& request) { exchange->check(request); }});
    }

    Sandboxes& sandboxes_;
    EndingSignals signals_;
    privsep::Child front_{process_name};
    Link link_{std::move(front_.link), 2 * longest_body};
    Dispatcher dispatcher_;
};

}  // namespace

int serve_http(Policy policy, const Host& host, const std::string& version, const HttpChoice& choice) {
    if (policy.changes.on_exit == OnExit::apply || !policy.changes.exports.empty()) {
        fail(
            "with --listen each conversation has its own changes, so --apply and --export have none to take; "
            "drop them, and use `agentbox changes apply`");
    }
    const bool is_chosen = !choice.token_file.empty();
    if (!is_chosen) make_private_directories(host.own.state);
    const Path file = is_chosen ? host.expand(choice.token_file, host.current_folder.value_or(Path()))
                                : host.own.state / "mcp-token";
    const std::string token = read_token(file);
    if (is_chosen) policy.filesystem.hide.push_back(file.str());  // our own state is hidden anyway

    Sandboxes sandboxes(policy, host, false);
    HttpServer server(sandboxes, version);
    {
        const Port port = listen_on_loopback(choice.listen);
        server.open({token, {port.origin, fmt::format("http://localhost:{}", port.number)}}, port.listener);
        notice(fmt::format("serving {}/mcp; the token is in {}", port.origin, file));
    }
    return server.run();
}

}  // namespace agentbox::mcp
