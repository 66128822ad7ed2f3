#include "supervisor/launch.hpp"

#include <sys/statvfs.h>

#include <csignal>

#include "backends/backends.hpp"
#include "host/remedy.hpp"
#include "sys/background_close.hpp"
#include "sys/notice.hpp"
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

void put_to_use(const Cgroup& cgroup, const Policy& policy, Host& host) {
    cgroup.set_limits(backend_for(policy).host_limits(policy));
    host.has_cgroup = true;
    host.cgroup_limits_cpu = cgroup.offers("cpu");
    host.cgroup_limits_io = cgroup.offers("io");
}

bool is_nearly_empty(const Fd& scratch) {
    constexpr uint64_t little = uint64_t{1} << 20;
    struct statvfs status {};
    return fstatvfs(scratch.get(), &status) == 0 && status.f_blocks > 0 &&
           (status.f_blocks - status.f_bfree) * status.f_frsize < little;
}

/// Some facts about the host show only by trying. Turns off the one that `error` disproves, if it is still
/// on.
bool correct(Host& host, const Plan& plan, const SystemError& error) {
    if (error.step == Step::mount_overlay) return std::exchange(host.overlay_works, false);
    const bool lacks_listener = error.step == Step::load_filter && error.code == EBUSY;
    return lacks_listener && contains(plan.seccomp.guards, Guard::ask_init_only) &&
           std::exchange(host.listener_is_free, false);
}

void destroy(std::unique_ptr<Sandbox>& sandbox) {
    Handles& handles = sandbox->handles();
    // Memory that is worth having back is freed before we return.
    const BackgroundClose mounts(is_nearly_empty(handles.scratch) ? std::move(handles.mount_namespace)
                                                                  : Fd());
    sandbox.reset();
}

std::string with_remedy(const std::exception& error) {
    const auto* failed_call = dynamic_cast<const SystemError*>(&error);
    const std::string remedy = failed_call != nullptr ? remedy_for(*failed_call) : "";
    return fmt::format("{}{}{}", error.what(), remedy.empty() ? "" : "; ", remedy);
}

}  // namespace

void launch(const Policy& policy, Host& host, AuditTrail& audit, const std::vector<std::string>& label,
            Workload& workload, Result& result, HeadStart head_start, int late_notices) {
    result.profile = policy.name;
    result.isolation = name_of(policy.isolation);
    require_security_module(policy.security);

    const Backend& backend = backend_for(policy);
    // That init is a copy of this process, and so began with the caller's variables.
    if (&backend != &backend_for(Policy()) || !policy.network.credentials.empty() ||
        !policy.packages.managers.empty())
        head_start.sandbox.reset();
    if (!head_start.cgroup) head_start.cgroup = Cgroup::create(result.id);
    const Cgroup* const cgroup = head_start.cgroup->get();
    if (cgroup != nullptr) put_to_use(*cgroup, policy, host);
    std::optional<Services>
        services;  // first, so that a credential is revoked only after the sandbox is gone
    std::unique_ptr<Sandbox> sandbox = std::move(head_start.sandbox);
    const auto start_init = [&] {
        sandbox.reset();
        const InitKind kind = backend.init_kind();
        sandbox = std::make_unique<Sandbox>(spawn_init(kind, cgroup != nullptr ? cgroup->descriptor() : -1),
                                            kind.has_namespaces);
    };
    try {
        if (!sandbox) start_init();
        services.emplace(policy, host, audit, label, late_notices);
        bool is_first_init = true;
        // Each fallback turns one fact about the host off, so this ends, and what runs is always what was
        // planned.
        for (std::vector<std::string> noticed;; start_init()) {
            const Plan plan = make_plan(policy, host, result.id, services->additions());
            // A plan that was made from newer mounts than init's could leave a file uncovered. Only a first
            // init can have waited long, as for an approval, and a busy host must not hold us up.
            if (std::exchange(is_first_init, false) && plan.abilities.has_namespaces &&
                head_start.mounts.has_seen_change())
                continue;
            if (!services->caches().fill(plan, host)) continue;
            services->set_init(sandbox->init_pid());
            result.degraded = plan.degraded;
            result.workspace_mode = name_of(plan.workspace.mode);
            for (const std::string& line : plan.notices) {
                if (!contains(noticed, line)) notice(noticed.emplace_back(line));
            }
            if (workload.is_early()) {
                workload.preview(plan);
            } else {
                for (Observer* observer : services->observers()) observer->prepare(plan);
            }
            try {
                for (const Path& folder : plan.own_folders) make_private_directories(folder);
                if (cgroup != nullptr && contains(plan.seccomp.guards, Guard::ask_connects)) {
                    Limits limits = backend.host_limits(policy);
                    if (limits.pids) ++*limits.pids;  // the socket proxy's thread
                    cgroup->set_limits(limits);
                }
                backend.build(*sandbox, plan);
                {
                    Supervisor supervisor({*sandbox, plan, cgroup, *services}, workload);
                    workload.run(supervisor);
                }
                return destroy(sandbox);
            } catch (const StartOver&) {
                sandbox.reset();
                if (cgroup != nullptr) put_to_use(*cgroup, policy, host);  // a limit may have been lowered
            } catch (const IdMappingUnavailable&) {
                host.sandbox_user.reset();
            } catch (const SystemError& error) {
                if (!correct(host, plan, error)) throw;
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
