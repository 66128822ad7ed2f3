#pragma once

// What the hosts of a login may be asked, as pure functions.

#include "policy/net_decision.hpp"

namespace agentbox {

/// True for a POST to exactly this URL, with no query.
bool is_request_to(const NetworkRule& endpoint, const WebRequest& request);
/// The login whose token or revocation endpoint this request is for; null if there is none.
const Login* login_at_endpoint(const std::vector<Login>& logins, const WebRequest& request);
bool gets_access_token(const Login& login, const WebRequest& request);

/// Any path of a login's hosts might be another way to its tokens, so they take only what the login lists,
/// whatever other rules allow.
Objection judge_for_logins(const std::vector<Login>& logins, const WebRequest& request);

}  // namespace agentbox
