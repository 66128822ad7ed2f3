#pragma once

#include <optional>

#include "core/base/fd.hpp"

namespace agentbox {

/// In init: answers one request from the gate, and returns the socket that it got. Nothing once
/// the gate is gone.
std::optional<Fd> serve_socket_request(int connection);

}  // namespace agentbox
