#pragma once

// Files inside that --ssh and --sign supply, and that the copies of the caller's settings must fit in with.

namespace agentbox::inside {

/// With --ssh, the host's /etc/ssh/ssh_config is here, and ours includes it.
constexpr const char* hosts_ssh_config = "/etc/ssh/ssh_config.host";
constexpr const char* signing_settings = "/agentbox/ssh/gitconfig";

}  // namespace agentbox::inside
