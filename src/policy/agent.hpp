#pragma once

namespace agentbox {

struct AgentPolicy {};

}  // namespace agentbox
