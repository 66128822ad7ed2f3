#pragma once

namespace agentbox::privsep {

/// For a Child that serves a listening socket which its parent gives it. From here on it can accept clients
/// and talk to them and to its parent, and no system call gives it any other descriptor.
void confine_to_listener(const char* name);

}  // namespace agentbox::privsep
