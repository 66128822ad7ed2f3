#pragma once

// The sandbox's network: loopback, and sockets in it that the supervisor holds.

#include "core/tree_builder.hpp"

namespace agentbox {

/// Moves this process into a new network namespace, with loopback up.
void enter_new_network();
void bring_loopback_up();
/// `listener` is one of `spec`'s. `root` is the sandbox's root, still writable.
Fd open_listener(const Listener& listener, const Spec& spec, int root);

}  // namespace agentbox
