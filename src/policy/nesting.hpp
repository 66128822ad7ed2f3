#pragma once

namespace agentbox {

struct NestingPolicy {};

}  // namespace agentbox
