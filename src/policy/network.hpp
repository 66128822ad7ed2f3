#pragma once

namespace agentbox {

enum class NetworkMode { none, allowlist, any_public };

struct NetworkPolicy {
    NetworkMode mode = NetworkMode::none;
};

}  // namespace agentbox
