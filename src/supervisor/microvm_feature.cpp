// Finds or makes what a virtual machine boots from.

#include "host/virtualization.hpp"
#include "image/kernel_initrd.hpp"
#include "image/kernel_refresh.hpp"
#include "supervisor/feature.hpp"
#include "sys/error.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

void require_kvm(const Host& host) {
    const auto obstacle = find_kvm_obstacle(host);
    if (!obstacle) return;
    fail(
        "microvm isolation needs KVM, but {}. The choices: {}; or use --isolation gvisor; or emulate, slowly "
        "and with no promise of isolation from QEMU, with --set microvm.accel=tcg",
        obstacle->cause, obstacle->remedy);
}

class MicrovmFeature final : public Feature {
public:
    MicrovmFeature(const Policy& policy, const Host& host) : policy_(policy), host_(host) {}

    void provide(Provisions& provisions) override {
#ifndef __x86_64__
        fail("microvm isolation runs only on x86-64; use --isolation gvisor");
#endif
        const bool emulates = policy_.microvm.accel == Accelerator::tcg;
        if (!emulates) require_kvm(host_);
        const Path workspace = host_.expand(policy_.workspace.path, host_.current_folder.value_or(Path()));
        kernel::Prepared prepared = kernel::choose(host_, policy_.microvm.kernel, workspace);
        if (policy_.microvm.kernel.empty()) {
            kernel::Refreshed refreshed = kernel::refresh(host_, prepared);
            prepared = std::move(refreshed.kernel);
            if (!refreshed.shortfall.empty()) provisions.degraded.push_back(std::move(refreshed.shortfall));
        }
        provisions.microvm = MicrovmParts{.kernel = prepared.image,
                                          .initrd = kernel::cached_initrd(host_, prepared),
                                          .clock_khz = emulates ? measure_clock_khz() : 0,
                                          .host_memory_bytes = host_memory_bytes()};
        // Unlike /tmp, this is the guest's own filesystem, which can hold sockets and is much faster.
        provisions.environment["TMPDIR"] = "/dev/shm";
    }

private:
    const Policy& policy_;
    const Host& host_;
};

}  // namespace

std::unique_ptr<Feature> make_microvm_feature(const Policy& policy, const Host& host) {
    if (policy.isolation != Isolation::microvm) return nullptr;
    return std::make_unique<MicrovmFeature>(policy, host);
}

}  // namespace agentbox
