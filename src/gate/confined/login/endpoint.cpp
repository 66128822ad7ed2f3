#include "gate/confined/login/endpoint.hpp"

#include <array>
#include <boost/json.hpp>

#include "gate/confined/http/message.hpp"
#include "gate/confined/login/token_message.hpp"
#include "policy/login_decision.hpp"
#include "sys/text.hpp"

namespace agentbox::gate {
namespace {

using namespace std::chrono_literals;

constexpr auto patience_with_server = 30s;
constexpr auto patience_with_other_runs = 2 * patience_with_server;
constexpr auto pause_between_tries = 20ms;
constexpr size_t shortest_token = 8;
constexpr size_t longest_token = 8 * 1024;
constexpr size_t longest_shared_file = 32 * 1024;

/// RFC 8693, by which a client trades its login for an API key.
constexpr std::string_view token_exchange = "urn:ietf:params:oauth:grant-type:token-exchange";
constexpr std::array<std::string_view, 3> known_grants{"authorization_code", "refresh_token",
                                                       "urn:ietf:params:oauth:grant-type:device_code"};

bool is_success(const Head& response) {
    return response.status / 100 == 2;
}

/// Those that say who the client is. Any other might change how the server reads the request.
bool is_passed_on(const Field& field) {
    constexpr std::array<std::string_view, 6> names{"user-agent", "accept",         "authorization",
                                                    "originator", "anthropic-beta", "x-goog-api-client"};
    return contains(names, lower_case(field.name));
}

/// One request to an endpoint, from the command's message to the answer that the command gets.
class EndpointCall {
public:
    EndpointCall(Context& gate, Loop& loop, const Login& login, const WebRequest& request, const Head& head,
                 TokenMessage question)
        : gate_(gate),
          logins_(gate.secrets.logins()),
          session_(loop, gate.judge),
          answered_(loop),
          login_(login),
          request_(request),
          head_(head),
          question_(std::move(question)) {}
    EndpointCall(const EndpointCall&) = delete;
    ~EndpointCall() {
        if (!holds_lock_) return;
        --logins_.turns_held;
        gate_.supervisor.send(LoginUnlocked{login_.name});
    }

    Task<WholeResponse> get_tokens() {
        logins_.require_room();
        LoginTokens tokens{random_name(LoginTokens::id_length)};
        const std::string grant = question_.text("grant_type");
        const std::optional<std::string> id = id_in(question_.text("refresh_token"), TokenKind::refresh);
        if (grant == "refresh_token" && id) {
            const std::optional<LoginTokens> stored = co_await lock_and_read(*id);
            if (!stored || stored->refresh_token.empty()) co_return unknown_login();
            tokens = *stored;
            question_.members["refresh_token"] = tokens.refresh_token;
            // A lax server might answer for one of these, and another account would take this login's place.
            for (const char* proof : {"code", "device_code", "subject_token", "assertion", "password"})
                question_.members.erase(proof);
        } else if (grant == "authorization_code") {
            question_.members["code"] = logins_.code_behind(question_.text("code"));
        }
        co_await ask_server();
        TokenMessage shown = answer_.harmless_part(login_.shown);
        if (!is_success(response_) || !answer_.members.contains("access_token")) co_return present(shown);

        take_token("access_token", TokenKind::access, tokens.access_token, tokens.id, shown);
        take_token("refresh_token", TokenKind::refresh, tokens.refresh_token, tokens.id, shown);
        take_token("id_token", TokenKind::id, tokens.id_token, tokens.id, shown);
        logins_.conceal(tokens);
        Request save{.kind = Request::Kind::save_tokens, .subject = login_.name, .tokens = tokens};
        if (!holds_lock_) {
            save.kind = Request::Kind::save_new_tokens;
            save.shared_file = scrubbed(fill_in(login_.contents, shown));
            if (save.shared_file.size() > longest_shared_file) withhold("it is too large");
        }
        co_await gate_.supervisor.ask(save);
        co_return present(shown);
    }

    /// RFC 7009.
    Task<WholeResponse> revoke() {
        const std::string placeholder = question_.text("token");
        const std::optional<std::string> refresh_id = id_in(placeholder, TokenKind::refresh);
        const std::optional<std::string> id = refresh_id ? refresh_id : id_in(placeholder, TokenKind::access);
        std::optional<LoginTokens> tokens;
        if (id) tokens = co_await lock_and_read(*id);
        if (tokens) question_.members["token"] = refresh_id ? tokens->refresh_token : tokens->access_token;
        co_await ask_server();
        if (tokens && is_success(response_) && (refresh_id || tokens->refresh_token.empty())) {
            const Request forget{
                .kind = Request::Kind::forget_tokens, .subject = login_.name, .tokens = *tokens};
            co_await gate_.supervisor.ask(forget);
        }
        co_return present(answer_.harmless_part({}));
    }

private:
    /// A server that rotates refresh tokens ends the login if it sees one twice, so all runs take turns.
    Task<std::optional<LoginTokens>> lock_and_read(std::string id) {
        for (const auto deadline = Clock::now() + patience_with_other_runs;;) {
            const Reply reply = co_await gate_.supervisor.ask(Request::Kind::lock_login, login_.name);
            if (reply.error == 0) break;
            if (reply.error != EWOULDBLOCK || Clock::now() >= deadline) {
                throw Failure(Status::bad_gateway,
                              SystemError("get a turn at the login", reply.error, login_.name).what());
            }
            co_await session_.loop.sleep(pause_between_tries);
        }
        holds_lock_ = true;
        ++logins_.turns_held;
        gate_.supervisor.queue(SecretUse{login_.name, request_.target.str()});
        co_return co_await logins_.read(login_, id);
    }

    Task<> ask_server() {
        const std::function<void()> stop = [this] {
            is_over_ = true;
            answered_.wake_all();
            session_.cut();
        };
        co_await session_.loop.both(exchange(stop), watch_clock(), stop);
    }

    Task<> watch_clock() {
        const auto deadline = Clock::now() + patience_with_server;
        while (!is_over_ && Clock::now() < deadline) co_await answered_.wait_until(deadline);
        if (!is_over_) throw Failure(Status::bad_gateway, request_.target.str() + " did not answer in time");
    }

    std::string own_request(const Upstream& upstream) const {
        const Endpoint& target = request_.target;
        const std::string body = question_.body();
        Head head;
        head.method = request_.method;
        head.target = request_.resource;
        head.set("Host", target.port == default_port(request_.scheme) ? target.host.in_url() : target.str());
        std::copy_if(head_.fields.begin(), head_.fields.end(), std::back_inserter(head.fields), is_passed_on);
        head.set("Accept-Encoding", "identity");
        head.set("Content-Type", std::string(question_.content_type()));
        head.set("Content-Length", std::to_string(body.size()));
        if (const UpstreamProxy* proxy = upstream.forwarder) {
            head.target = "http://" + target.str() + request_.resource;
            if (!proxy->basic_token.empty()) head.set("Proxy-Authorization", "Basic " + proxy->basic_token);
        }
        return serialize(head) + body;
    }

    Task<> exchange(const std::function<void()>& on_end) {
        const Upstream upstream = co_await gate_.dialer.open_web(session_, request_.target, request_.scheme);
        const std::string bytes = own_request(upstream);
        co_await upstream.stream->write(bytes);
        std::string body;
        while (response_.status / 100 <= 1) {
            MessageReader reader(*upstream.stream, MessageReader::Kind::response);
            const bool arrived = co_await reader.read_head();
            if (!arrived) throw Disconnected();
            while (!reader.is_done() && body.size() <= largest_login_body)
                body += co_await reader.read_body();
            response_ = reader.head();
        }
        const auto answer = TokenMessage::parse(response_.get("Content-Type"), body);
        if (!answer && is_success(response_) && is_request_to(login_.token_url, request_))
            withhold("it is neither a JSON object nor a form");
        if (answer) answer_ = *answer;
        on_end();
    }

    /// Moves a token of the answer, if that has one, into `kept`, and puts a placeholder into `shown`.
    void take_token(std::string_view name, TokenKind kind, std::string& kept, const std::string& id,
                    TokenMessage& shown) const {
        const std::string token = answer_.text(name);
        shown.members.erase(name);
        if (token.empty() && kind != TokenKind::access) return;
        if (token.size() < shortest_token || token.size() > longest_token ||
            any_of(token, [](char c) { return c < ' ' || c > '~'; }))
            withhold(fmt::format("its {} is malformed", name));
        kept = token;
        // Programs read the account and the expiry from a JWT. Without its signature it proves nothing.
        std::string start = token.substr(0, token.size() - secret_part_of(token).size());
        if (kind == TokenKind::refresh) start.clear();
        if (kind == TokenKind::access && start.empty()) start = login_.prefix;
        shown.members[name] = start + placeholder_for(kind, id);
    }

    [[noreturn]] void withhold(std::string_view reason) const {
        throw Failure(Status::bad_gateway,
                      fmt::format("an answer for the login {} is withheld: {}", login_.name, reason));
    }

    std::string scrubbed(std::string_view text) const {
        return Scrubber(gate_.secrets.substitutions()).finish(text);
    }

    WholeResponse present(const TokenMessage& shown) const {
        WholeResponse whole{.body = scrubbed(shown.body())};
        whole.head.status = response_.status;
        whole.head.reason = is_success(response_) ? "OK" : "Error";
        whole.head.set("Content-Type", std::string(shown.content_type()));
        whole.head.set("Cache-Control", "no-store");
        if (const auto seconds = parse_unsigned(response_.get("Retry-After")))
            whole.head.set("Retry-After", std::to_string(*seconds));
        return whole;
    }

    /// In the standard's words, at which a client asks its user to log in again.
    WholeResponse unknown_login() {
        response_.status = static_cast<unsigned>(Status::bad_request);
        return present({TokenMessage::Encoding::json,
                        {{"error", "invalid_grant"},
                         {"error_description", "agentbox does not hold this login; log in again"}}});
    }

    Context& gate_;
    Logins& logins_;
    Session session_;  ///< not the command's: if that leaves, a rotated token must still be saved
    Alarm answered_;
    const Login& login_;
    const WebRequest& request_;
    const Head& head_;
    TokenMessage question_;
    Head response_;
    TokenMessage answer_;
    bool holds_lock_ = false;
    bool is_over_ = false;
};

Objection judge_question(const Login& login, const WebRequest& request,
                         const std::optional<TokenMessage>& question) {
    if (!question || !question->is_plain()) {
        return Refusal{login.token_url.text, "the gate cannot read this request of the login " + login.name,
                       "send a form or a flat JSON object, not compressed, with names in lower case"};
    }
    if (!is_request_to(login.token_url, request) || contains(known_grants, question->text("grant_type")))
        return std::nullopt;
    // Codex asks for a key at every login, and does without it, so that is no news for stderr.
    return Refusal{.target = login.token_url.text,
                   .reason = "this grant type could bring a real key into the sandbox",
                   .hint = "use the login as it is, or give an API key with --secret",
                   .is_by_deny_rule = question->text("grant_type") == token_exchange};
}

}  // namespace

bool is_login_endpoint(const Context& gate, const WebRequest& request) {
    return login_at_endpoint(gate.setup.policy.logins, request) != nullptr;
}

Task<WholeResponse> answer_login_request(Context& gate, Session& session, const WebRequest& request,
                                         const Head& head, const std::string& body) {
    const Login& login = *login_at_endpoint(gate.setup.policy.logins, request);
    std::optional<TokenMessage> question = TokenMessage::parse(head.get("Content-Type"), body);
    gate.enforce(judge_question(login, request, question));
    EndpointCall call(gate, session.loop, login, request, head, std::move(*question));
    if (is_request_to(login.token_url, request)) co_return co_await call.get_tokens();
    co_return co_await call.revoke();
}

}  // namespace agentbox::gate
