#pragma once

#include <string>
#include <vector>

#include "policy/units.hpp"

namespace agentbox {

struct PackagesPolicy {
    /// The package managers whose configured registries are followed, and whose downloads are kept.
    std::vector<std::string> managers;
    /// Of what one tool has downloaded for one project.
    Limit<Bytes> cache_size = Bytes{uint64_t{4} << 30};
};

}  // namespace agentbox
