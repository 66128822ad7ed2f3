#pragma once

// The token and revocation endpoints of a login. Nothing passes through as it came: the gate reads the whole
// request, makes one of its own, and builds the answer from those members that it knows to be harmless.

#include "gate/confined/context.hpp"
#include "gate/confined/http/head.hpp"

namespace agentbox::gate {

constexpr size_t largest_login_body = 64 * 1024;

struct WholeResponse {
    Head head;  ///< without the fields that frame the body
    std::string body;
};

bool is_login_endpoint(const Context& gate, const WebRequest& request);
/// For an allowed request that `is_login_endpoint`. Throws a Failure.
Task<WholeResponse> answer_login_request(Context& gate, Session& session, const WebRequest& request,
                                         const Head& head, const std::string& body);

}  // namespace agentbox::gate
