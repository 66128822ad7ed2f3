#pragma once

#include "host/host.hpp"

namespace agentbox {

constexpr const char* kvm_device = "/dev/kvm";

struct KvmObstacle {
    std::string cause;
    std::string remedy;
};

/// Why KVM cannot work here, if it cannot. Opens no device: some hosts offer one that hangs every guest.
std::optional<KvmObstacle> find_kvm_obstacle(const Host& host);

/// The rate of the CPU's time-stamp counter, which an emulated CPU passes on. Takes 10 ms.
uint64_t measure_clock_khz();
uint64_t host_memory_bytes();

}  // namespace agentbox
