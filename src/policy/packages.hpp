#pragma once

#include <string>
#include <vector>

#include "policy/units.hpp"

namespace agentbox {

struct PackagesPolicy {
    /// The package managers whose configured registries are followed, and whose downloads are kept.
    std::vector<std::string> managers;
    Limit<Bytes> cache_size;  ///< of one project's downloads; unset: none are kept
};

}  // namespace agentbox
