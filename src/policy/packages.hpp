#pragma once

namespace agentbox {

struct PackagesPolicy {};

}  // namespace agentbox
