#include "backends/guest/backend.hpp"

#include <sys/mman.h>

#include "backends/guest/bridge.hpp"
#include "backends/guest/monitor_root.hpp"
#include "backends/guest/walls.hpp"
#include "core/spec_wire.hpp"
#include "jobs/jobs.hpp"
#include "seccomp/compile.hpp"

namespace agentbox {

namespace {

class OuterInit final : public Init {
public:
    using Init::Init;

private:
    void raise_walls() override {
        enter_namespaces();
        receive_spec();
        setup_ = wire::decode<guest::Setup>(backend_data_, "the supervisor");
        Root root(spec_);
        handover_.emplace_back(
            protocol::Role::mount_namespace,
            check(open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC), "keep a handle to", "the mounts"));
        guest::MonitorRoot monitor_root(setup_.plan, spec_.identity);
        build_root(root);
        monitor_root.enter(root.descriptor());
        finish_set_up();
        if (backend_descriptors_.empty()) fail("cannot pass descriptors into the sandbox; raise 'ulimit -n'");
        // The monitor and the bridge each have walls of their own.
        bridge_.emplace(setup_, supervisor_, std::move(handover_), std::move(socket_requests_),
                        std::move(backend_descriptors_.front()));
    }
    void serve() override { bridge_->serve(); }
    bool has_started_command() const override { return bridge_ && bridge_->has_started_command(); }
    protocol::Emptied kill_everything() override {
        return bridge_ ? bridge_->kill_monitor() : kill_all_processes();
    }

    guest::Setup setup_;
    std::optional<guest::Bridge> bridge_;
};

}  // namespace

std::unique_ptr<Init> GuestBackend::make_outer_init(Fd supervisor) {
    return std::make_unique<OuterInit>(std::move(supervisor));
}

void GuestBackend::build(Sandbox& sandbox, const Plan& plan) const {
    const Plan inner = plan_for_guest(plan);
    guest::Setup setup{.isolation = std::string(plan.isolation),
                       .plan = plan.guest,
                       .monitor = spec_of(plan_for_monitor(plan)),
                       .bridge = spec_of(plan_for_bridge(plan, Path(guest::terminals_folder))),
                       .guest = spec_of(inner),
                       .guests_plan = inner.guest};
    if (const auto rules = monitor_rules(); !rules.empty())
        setup.monitor.seccomp.walls.push_back(seccomp::compile(rules));

    Fd& usage = sandbox.handles().guest_usage;
    usage = Fd(check(memfd_create("guest-usage", MFD_CLOEXEC), "make a file for the guest's usage"));
    sandbox.build({spec_of(plan), wire::encode(setup)}, {usage.get()});
}

}  // namespace agentbox
