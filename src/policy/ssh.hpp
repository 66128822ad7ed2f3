#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace agentbox {

/// An entry of network.ssh: [USER@]HOST[:PORT], where HOST may be an alias in the caller's ssh configuration.
struct SshGrant {
    std::string text;  ///< as written
    std::string origin;
    std::string user;  ///< empty: any
    std::string host;
    std::optional<uint16_t> port;
    /// What the caller's ssh would use for it, by keyword in lower case. Empty until the host has been asked.
    std::multimap<std::string, std::string> settings;
};

struct SshPolicy {
    std::vector<SshGrant> hosts;
    bool sign = false;

    bool needs_agent() const { return sign || !hosts.empty(); }
};

}  // namespace agentbox
