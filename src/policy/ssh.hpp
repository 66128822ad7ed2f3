#pragma once

namespace agentbox {

struct SshPolicy {};

}  // namespace agentbox
