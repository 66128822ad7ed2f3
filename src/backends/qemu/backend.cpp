// microvm isolation: a Linux guest under QEMU, inside the namespaces.

#include "backends/guest/backend.hpp"

#include "backends/qemu/plan.hpp"
#include "core/base/error.hpp"
#include "host/virtualization.hpp"
#include "image/kernel_initrd.hpp"
#include "image/kernel_refresh.hpp"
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

class QemuBackend final : public GuestBackend {
    Abilities abilities() const override {
        return {.has_namespaces = true, .has_guest = true, .has_fixed_memory = true};
    }
    InitKind init_kind() const override { return {"qemu", true, make_outer_init}; }
    void plan_monitor(Draft& draft, const PlanAdditions& additions) const override {
        microvm::plan_qemu(draft, additions);
    }
    void run_guest_init(const std::vector<std::string>& /*arguments*/) const override { microvm::run_init(); }

    Limits host_limits(const Policy& policy) const override {
        Limits limits = policy.limits;
        limits.pids = 256;
        // Scratch files lie on the host, beside the guest's memory. An emulator also keeps the code it made.
        if (limits.memory) limits.memory->count = 2 * limits.memory->count + (uint64_t{512} << 20);
        return limits;
    }

    /// Finds or makes what the virtual machine boots from.
    void add_to(PlanAdditions& additions, const Policy& policy, const Host& host) const override {
#ifndef __x86_64__
        fail("microvm isolation runs only on x86-64; use --isolation gvisor");
#endif
        const bool emulates = policy.microvm.accel == Accelerator::tcg;
        if (!emulates) require_kvm(host);
        const Path workspace = host.expand(policy.workspace.path, host.current_folder.value_or(Path()));
        kernel::Prepared prepared = kernel::choose(host, policy.microvm.kernel, workspace);
        if (policy.microvm.kernel.empty()) {
            kernel::Refreshed refreshed = kernel::refresh(host, prepared);
            prepared = std::move(refreshed.kernel);
            if (!refreshed.shortfall.empty()) additions.degraded.push_back(std::move(refreshed.shortfall));
        }
        additions.boot = GuestBoot{.kernel = prepared.image,
                                   .initrd = kernel::cached_initrd(host, prepared),
                                   .clock_khz = emulates ? measure_clock_khz() : 0,
                                   .host_memory_bytes = host_memory_bytes()};
        // Unlike /tmp, this is the guest's own filesystem, which can hold sockets and is much faster.
        additions.environment["TMPDIR"] = "/dev/shm";
    }
};

}  // namespace

const Backend& qemu_backend() {
    static const QemuBackend backend;
    return backend;
}

}  // namespace agentbox
