#pragma once

#include <string>

#include "policy/units.hpp"

namespace agentbox {

enum class Accelerator { kvm, tcg };

struct MicrovmPolicy {
    Accelerator accel = Accelerator::kvm;
    std::string kernel;  ///< empty: the prepared one
    Limit<Duration> boot_timeout = std::chrono::seconds(60);
};

}  // namespace agentbox
