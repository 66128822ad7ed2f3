#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <vector>

namespace agentbox {

struct Bytes {
    uint64_t count = 0;
    bool operator==(const Bytes&) const = default;
};
using Duration = std::chrono::milliseconds;
struct Cpus {
    uint64_t thousandths = 0;
    uint64_t rounded_up() const { return (thousandths + 999) / 1000; }
    bool operator==(const Cpus&) const = default;
};

/// Empty means no limit.
template <typename Unit>
using Limit = std::optional<Unit>;

struct Limits {
    Limit<Bytes> memory;
    Limit<uint64_t> pids;
    Limit<Cpus> cpus;
    Limit<Duration> cpu_time;
    Limit<Bytes> disk;
    Limit<Duration> timeout;
    Limit<Bytes> output;
    Limit<uint64_t> open_files;
    Limit<Bytes> file_size;
    Limit<Bytes> io_rate;  ///< a second
};

struct LimitPlan {
    Limits wanted;
    bool by_cgroup = false;
    bool pids_by_rlimit = false;
    std::vector<int> cpus;  ///< the affinity; empty to leave it
    std::optional<uint64_t> inodes;
};

}  // namespace agentbox
