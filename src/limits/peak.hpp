#pragma once

#include <algorithm>

#include "policy/policy.hpp"

namespace agentbox {

/// What is known of a command's memory once it has ended.
struct MemoryEvidence {
    uint64_t largest_process = 0;  ///< the kernel's own high-water mark, which includes mapped files
    uint64_t polled = 0;  ///< the most that a look found, or that page faults could have added since the last
    uint64_t mapped_files = 0;  ///< the most of one process that a look found
};

/// The peak of the largest process, to be reported and judged. A process can pass the limit and end between
/// two looks, and then only the kernel's mark shows it. The mark stands unless the looks and the page faults
/// rule out even half the limit, in which case it is that of a mapped file.
constexpr uint64_t settle_peak(const MemoryEvidence& evidence, const Limit<Bytes>& limit) {
    const auto [largest, polled, mapped_files] = evidence;
    if (!limit || largest <= limit->count) return largest;
    const uint64_t without_files = largest - std::min(largest, mapped_files);
    return without_files <= limit->count || polled >= limit->count / 2 ? without_files : polled;
}

}  // namespace agentbox
