#pragma once

// The gate's part in a login. The command gets a placeholder for each secret of the OAuth flow:
//
//   the authorization code   callback.cpp swaps it as the browser brings it
//   the three tokens         endpoint.cpp swaps them in the bodies of the token endpoint
//
// The real access token goes into Authorization here. policy/login_decision.hpp closes all other paths.

#include <deque>
#include <functional>
#include <set>

#include "gate/confined/http/head.hpp"
#include "gate/confined/supervisor_link.hpp"

namespace agentbox::gate {

enum class TokenKind { access, refresh, id };

/// Stands for the newest token of this kind in the LoginTokens with this id. No two are alike, because a
/// program may check that a refresh has changed its token.
std::string placeholder_for(TokenKind kind, const std::string& id);
/// The id in the first such placeholder that `text` holds.
std::optional<std::string> id_in(std::string_view text, TokenKind kind);

/// Knows what is behind the placeholders of logins. Its functions throw a Failure.
class Logins {
public:
    /// `hide` hears once of each value that responses must not show.
    using Hide = std::function<void(const std::string& secret, const std::string& placeholder)>;

    Logins(const std::vector<Login>& logins, SupervisorLink& supervisor, Hide hide)
        : logins_(logins), supervisor_(supervisor), hide_(std::move(hide)) {}

    /// Puts the access token in place of its placeholder, if a login lists this request under `api`.
    Task<> authorize(const WebRequest& request, Head& head);

    /// Asks the supervisor every time, since another run may have refreshed them.
    Task<std::optional<LoginTokens>> read(const Login& login, std::string id);
    /// Keeps them out of all responses from now on.
    void conceal(const LoginTokens& tokens);
    /// A token that has once been sent is never forgotten, so their number has a limit.
    void require_room() const;

    /// Gives the placeholder.
    std::string keep_code(std::string code);
    /// What is no placeholder is given back: a user may paste the real code.
    std::string code_behind(const std::string& placeholder) const;

    size_t turns_held = 0;  ///< by calls that may change stored tokens; the gate's end waits for them

private:
    const std::vector<Login>& logins_;
    SupervisorLink& supervisor_;
    Hide hide_;
    std::set<std::string> concealed_;
    std::deque<std::pair<std::string, std::string>> codes_;  ///< each behind its placeholder
};

}  // namespace agentbox::gate
