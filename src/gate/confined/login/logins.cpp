#include "gate/confined/login/logins.hpp"

#include <array>

#include "gate/confined/failure.hpp"
#include "gate/confined/login/token_message.hpp"
#include "policy/login_decision.hpp"
#include "sys/files.hpp"

namespace agentbox::gate {
namespace {

/// A multiple of four, so that it is valid base64url where it stands for a JWT's signature.
constexpr size_t placeholder_length = 64;
constexpr size_t most_concealed = 2048;
constexpr size_t most_codes = 16;

std::string mark_of(TokenKind kind) {
    constexpr std::array<std::string_view, 3> names{"access", "refresh", "id"};
    return fmt::format("agentbox_{}_", names.at(static_cast<size_t>(kind)));
}

std::string padded(const std::string& start) {
    return start + random_name(placeholder_length - start.size());
}

}  // namespace

std::string placeholder_for(TokenKind kind, const std::string& id) {
    return padded(mark_of(kind) + id + '_');
}

std::optional<std::string> id_in(std::string_view text, TokenKind kind) {
    const std::string mark = mark_of(kind);
    const size_t at = text.find(mark);
    if (at == std::string_view::npos) return std::nullopt;
    std::string id(text.substr(at + mark.size(), LoginTokens::id_length));
    return LoginTokens::is_id(id) ? std::optional(std::move(id)) : std::nullopt;
}

Task<> Logins::authorize(const WebRequest& request, Head& head) {
    const std::optional<std::string> id = id_in(head.get("Authorization"), TokenKind::access);
    if (!id) co_return;
    for (const Login& login : logins_) {
        if (!gets_access_token(login, request)) continue;
        const std::optional<LoginTokens> tokens = co_await read(login, *id);
        if (!tokens) continue;  // the server's 401 makes the command log in again
        head.set("Authorization", "Bearer " + tokens->access_token);
        supervisor_.queue(SecretUse{login.name, request.target.str()});
        co_return;
    }
}

Task<std::optional<LoginTokens>> Logins::read(const Login& login, std::string id) {
    require_room();
    Request request{.kind = Request::Kind::read_tokens, .subject = login.name};
    request.tokens.id = std::move(id);
    Reply reply = co_await supervisor_.ask(request);
    if (reply.error != 0) throw Failure(Status::bad_gateway, "cannot read the login " + login.name);
    if (reply.tokens) conceal(*reply.tokens);
    co_return std::move(reply.tokens);
}

void Logins::conceal(const LoginTokens& tokens) {
    const auto hide = [&](const std::string& token, TokenKind kind) {
        if (!token.empty() && concealed_.insert(token).second)
            hide_(std::string(secret_part_of(token)), placeholder_for(kind, tokens.id));
    };
    hide(tokens.access_token, TokenKind::access);
    hide(tokens.refresh_token, TokenKind::refresh);
    hide(tokens.id_token, TokenKind::id);
}

void Logins::require_room() const {
    if (concealed_.size() < most_concealed) return;
    throw Failure(Status::bad_gateway,
                  fmt::format("this sandbox has been through {} tokens; start a new one", most_concealed));
}

std::string Logins::keep_code(std::string code) {
    if (codes_.size() == most_codes) codes_.pop_front();
    return codes_.emplace_back(padded("agentbox_code_"), std::move(code)).first;
}

std::string Logins::code_behind(const std::string& placeholder) const {
    for (const auto& [shown, code] : codes_) {
        if (shown == placeholder) return code;
    }
    return placeholder;
}

}  // namespace agentbox::gate
