#include "host/virtualization.hpp"

#include <sys/sysinfo.h>

#include <chrono>
#include <thread>

#include "core/base/error.hpp"
#include "host/permissions.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

using namespace std::chrono_literals;

bool cpu_can_virtualize(const Host& host) {
    const std::string description = host.files->read_start(Path("/proc/cpuinfo")).value_or("");
    for (const std::string_view line : split(description, '\n')) {
        if (!line.starts_with("flags")) continue;
        const auto flags = split(line, ' ');
        return contains(flags, "vmx") || contains(flags, "svm");
    }
    return false;
}

uint64_t read_counter() {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
}

struct Reading {
    std::chrono::steady_clock::time_point time;
    uint64_t ticks = 0;
};

/// Both clocks at one moment. Of several tries takes the quickest, which nothing interrupted.
Reading read_both_clocks() {
    constexpr int tries = 16;
    Reading best;
    uint64_t shortest = UINT64_MAX;
    for (int attempt = 0; attempt < tries; ++attempt) {
        const uint64_t before = read_counter();
        const auto time = std::chrono::steady_clock::now();
        const uint64_t took = read_counter() - before;
        if (took >= shortest) continue;
        shortest = took;
        best = {time, before + took / 2};
    }
    return best;
}

}  // namespace

std::optional<KvmObstacle> find_kvm_obstacle(const Host& host) {
    if (!cpu_can_virtualize(host)) {
        return KvmObstacle{
            "the CPU shows neither vmx nor svm",
            "turn on virtualization in the firmware, or nested virtualization for this machine"};
    }
    if (host.files->info(Path(kvm_device)).kind != FileKind::other) {
        return KvmObstacle{"there is no /dev/kvm",
                           "run 'modprobe kvm_intel' or 'modprobe kvm_amd', or give the container /dev/kvm"};
    }
    if (access(kvm_device, R_OK | W_OK) < 0) {
        return KvmObstacle{"you have no permission to open /dev/kvm",
                           "run 'sudo usermod -aG kvm $USER' and log in again"};
    }
    if (host.sandbox_user && !file_permits(Path(kvm_device), R_OK | W_OK, host.sandbox_user)) {
        return KvmObstacle{
            "when root runs agentbox, QEMU runs as an unprivileged user, who cannot open /dev/kvm",
            fmt::format("run 'setfacl -m u:{}:rw /dev/kvm', or work as a user in the group kvm",
                        host.sandbox_user->uid)};
    }
    return std::nullopt;
}

uint64_t measure_clock_khz() {
    const Reading start = read_both_clocks();
    std::this_thread::sleep_for(10ms);
    const Reading end = read_both_clocks();
    const std::chrono::duration<double, std::milli> elapsed = end.time - start.time;
    return static_cast<uint64_t>(static_cast<double>(end.ticks - start.ticks) / elapsed.count());
}

uint64_t host_memory_bytes() {
    struct sysinfo machine {};
    check(sysinfo(&machine), "ask for the size of memory");
    return uint64_t{machine.totalram} * machine.mem_unit;
}

}  // namespace agentbox
