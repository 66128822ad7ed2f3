#include "supervisor/run.hpp"

#include "host/remedy.hpp"
#include "supervisor/supervisor.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

void require_security_module(const SecurityModulePolicy& security) {
    if (!security.apparmor_profile.empty() && !has_apparmor()) {
        fail(
            "security.apparmor_profile is set, but AppArmor is not active on this host; enable it or remove "
            "the key");
    }
    if (!security.selinux_label.empty() && !has_selinux()) {
        fail(
            "security.selinux_label is set, but SELinux is not active on this host; enable it or remove the "
            "key");
    }
}

Features make_features(const Policy& policy, const Host& host, const std::vector<std::string>& command) {
    Features features;
    features.push_back(make_network_feature(policy, host));
    features.push_back(make_trace_feature(policy, host));
    features.push_back(make_write_watch_feature());
    features.push_back(make_changes_feature(policy, host, command));
    std::erase(features, nullptr);
    return features;
}

}  // namespace

Result new_result() {
    constexpr size_t id_length = 10;
    Result result;
    result.id = random_name(id_length);
    return result;
}

void run_sandboxed(const Policy& policy, Host host, const std::vector<std::string>& command,
                   StreamChoice streams, Result& result) {
    result.profile = policy.name;
    result.isolation = name_of(policy.isolation);
    require_security_module(policy.security);

    const SignalInbox signals;
    const std::unique_ptr<Cgroup> cgroup = Cgroup::create(result.id);
    if (cgroup) {
        cgroup->set_limits(policy.limits);
        host.has_cgroup = true;
        host.cgroup_limits_cpu = cgroup->offers("cpu");
        host.cgroup_limits_io = cgroup->offers("io");
    }
    Features features;  // first, so that a credential is revoked only after the sandbox is gone
    std::optional<Sandbox> sandbox;
    const auto start_init = [&] { sandbox.emplace(policy.isolation, cgroup ? cgroup->descriptor() : -1); };
    Provisions provisions;
    try {
        start_init();
        features = make_features(policy, host, command);
        for (const auto& feature : features) feature->provide(provisions);

        // Each retry turns one fact about the host off, so this ends, and what runs is always what was
        // planned.
        for (std::vector<std::string> noticed;; start_init()) {
            const Plan plan = make_plan(policy, host, result.id, provisions);
            result.degraded = plan.degraded;
            result.workspace_mode = name_of(plan.workspace.mode);
            for (const std::string& line : plan.notices) {
                if (!contains(noticed, line)) notice(noticed.emplace_back(line));
            }
            for (const auto& feature : features) feature->prepare(plan);
            try {
                sandbox->build(plan);
                return Supervisor(*sandbox, plan, cgroup.get(), features, signals, streams, result)
                    .run(command);
            } catch (const NoStandIn&) {
                host.stand_in.reset();
            } catch (const SystemError& error) {
                if (error.step != "mount a new overlay" || !std::exchange(host.overlay_works, false)) throw;
            }
        }
    } catch (const SystemError& error) {
        const std::string remedy = remedy_for(error);
        fail("{}{}{}", error.what(), remedy.empty() ? "" : "; ", remedy);
    }
}

}  // namespace agentbox
