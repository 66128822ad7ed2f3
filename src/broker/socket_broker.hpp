#pragma once

#include "core/base/fd.hpp"
#include "core/spec.hpp"

namespace agentbox {

/// Has the socket proxy's thread answer the socket calls among `calls` from now on. Returns where the
/// others arrive, which is `calls` itself if there is no proxy.
Fd divert_socket_calls(Fd calls, const Spec& spec);

}  // namespace agentbox
