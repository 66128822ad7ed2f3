#include "supervisor/launch.hpp"

#include <csignal>

#include "host/remedy.hpp"
#include "supervisor/project_features.hpp"
#include "supervisor/watchdog_features.hpp"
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

Features make_features(const Policy& policy, const Host& host, Oversight& oversight,
                       const std::vector<std::string>& label, const Watchdog::Context& watchdogs) {
    Features features = oversight.make_features();
    std::vector<Feature*> gate_features;
    for (const auto& feature : features) gate_features.push_back(feature.get());
    features.push_back(make_revocation_watchdog(policy, std::move(gate_features), watchdogs));
    features.insert(features.begin(), make_microvm_feature(policy, host));
    features.push_back(make_trace_feature(policy, host));
    features.push_back(make_records_feature(policy, host));
    features.push_back(make_covers_feature(policy, host));
    features.push_back(make_masks_feature());
    features.push_back(make_quarantine_feature(policy, host, watchdogs));
    features.push_back(make_changes_feature(policy, host, label));
    features.push_back(make_changes_watchdog(policy, host, *features.back(), watchdogs));
    std::erase(features, nullptr);
    return features;
}

void put_to_use(const Cgroup& cgroup, const Policy& policy, Host& host) {
    cgroup.set_limits(limits_with_monitor(policy));
    host.has_cgroup = true;
    host.cgroup_limits_cpu = cgroup.offers("cpu");
    host.cgroup_limits_io = cgroup.offers("io");
}

std::string with_remedy(const std::exception& error) {
    const auto* failed_call = dynamic_cast<const SystemError*>(&error);
    const std::string remedy = failed_call != nullptr ? remedy_for(*failed_call) : "";
    return fmt::format("{}{}{}", error.what(), remedy.empty() ? "" : "; ", remedy);
}

}  // namespace

void launch(const Policy& policy, Host& host, Oversight& oversight, const std::vector<std::string>& label,
            Tenant& tenant, Result& result, HeadStart head_start, int late_notices) {
    result.profile = policy.name;
    result.isolation = name_of(policy.isolation);
    require_security_module(policy.security);

    if (policy.isolation == Isolation::process) head_start.sandbox.reset();
    if (!head_start.cgroup) head_start.cgroup = Cgroup::create(result.id);
    const Cgroup* const cgroup = head_start.cgroup->get();
    if (cgroup != nullptr) put_to_use(*cgroup, policy, host);
    Watchdog::Context watchdogs{.notices = late_notices};
    Features features;  // first, so that a credential is revoked only after the sandbox is gone
    std::unique_ptr<Sandbox> sandbox = std::move(head_start.sandbox);
    const auto start_init = [&] {
        sandbox.reset();
        sandbox = std::make_unique<Sandbox>(policy.isolation, cgroup != nullptr ? cgroup->descriptor() : -1);
    };
    Provisions provisions;
    try {
        if (!sandbox) start_init();
        features = make_features(policy, host, oversight, label, watchdogs);
        for (const auto& feature : features) feature->provide(provisions);

        bool is_first_init = true;
        // Each fallback turns one fact about the host off, so this ends, and what runs is always what was
        // planned.
        for (std::vector<std::string> noticed;; start_init()) {
            const Plan plan = make_plan(policy, host, result.id, provisions);
            // Only a first init can have waited long, as for an approval. A busy host must not hold us up.
            if (std::exchange(is_first_init, false) && sandbox->has_outdated_mounts()) continue;
            watchdogs.init = sandbox->init_pid();
            result.degraded = plan.degraded;
            result.workspace_mode = name_of(plan.workspace.mode);
            for (const std::string& line : plan.notices) {
                if (!contains(noticed, line)) notice(noticed.emplace_back(line));
            }
            if (tenant.is_early()) {
                tenant.preview(plan);
            } else {
                for (const auto& feature : features) feature->prepare(plan);
            }
            try {
                sandbox->build(plan);
                Supervisor supervisor({*sandbox, plan, provisions, cgroup, features}, tenant);
                return tenant.occupy(supervisor);
            } catch (const StartOver&) {
                sandbox.reset();
                if (cgroup != nullptr) put_to_use(*cgroup, policy, host);  // a limit may have been lowered
            } catch (const NoStandIn&) {
                host.stand_in.reset();
            } catch (const SystemError& error) {
                if (error.step != "mount a new overlay" || !std::exchange(host.overlay_works, false)) throw;
            }
        }
    } catch (const SystemError& error) {
        throw Error(with_remedy(error));
    }
}

void set_refused(Result& result, const std::exception& error) {
    result.reason = Reason::setup_error;
    result.exit_code = exit_code::refused;
    result.error = error.what();
}

const std::string& set_abandoned(Result& result, const std::exception& error) {
    result.reason = Reason::signaled;
    result.signal = SIGKILL;
    result.exit_code = exit_code::killed;
    result.truncated = true;
    return result.error.emplace(
        fmt::format("the sandbox was killed, perhaps after the command had run: {}", with_remedy(error)));
}

}  // namespace agentbox
