#include "explain/doctor.hpp"

#include "backends/qemu/plan.hpp"
#include "host/profile_store.hpp"
#include "host/remedy.hpp"
#include "host/virtualization.hpp"
#include "image/kernel_store.hpp"
#include "image/skopeo.hpp"
#include "supervisor/run.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

class TemporaryFolder {
public:
    explicit TemporaryFolder(const Host& host) {
        const std::string parent = host.variable("TMPDIR");
        path = Path(parent.starts_with('/') ? parent : "/tmp") / ("agentbox-doctor-" + random_name(8));
        if (mkdir(path.c_str(), S_IRWXU) < 0)
            fail("{}; set TMPDIR", SystemError("create", errno, path.str()).what());
    }
    TemporaryFolder(const TemporaryFolder&) = delete;
    ~TemporaryFolder() { remove_tree(AT_FDCWD, path.str()); }

    Path path;
};

Result try_profile(const Host& host, const std::string& name, const Path& workspace,
                   std::vector<PlacedSetting> settings = {}) {
    Result result = new_result();
    try {
        settings.push_back({{"workspace.path", workspace.str()}, {"doctor"}});
        const Policy policy = build_policy(DiskProfiles(host), {name}, settings);
        run_sandboxed(policy, host, {"/bin/sh", "-c", ":"}, {.capture = true, .pass_stdin = false}, result);
    } catch (const Error& error) {
        result.error = error.what();
    }
    if (result.exit_code != 0 && !result.error)
        result.error = fmt::format("/bin/sh started, but ended with exit code {}", result.exit_code);
    return result;
}

MechanismCheck checked(std::string name, bool works, std::string detail, const std::string& remedy) {
    return {std::move(name), works, std::move(detail), works ? "" : remedy};
}

std::vector<MechanismCheck> judge_mechanisms(const Host& host, const Result& low, const Result& high) {
    const bool has_namespaces = high.exit_code == 0;
    const bool has_any = has_namespaces || low.exit_code == 0;
    const std::string needs_namespaces = "this needs namespaces; fix those first";
    std::vector<MechanismCheck> checks{
        checked("landlock", has_any, fmt::format("ABI {}", host.landlock_abi), low.error.value_or("")),
        checked("seccomp", has_any, "an allowlist of system calls", low.error.value_or("")),
        checked("namespaces", has_namespaces, "user, mount, net, pid, ipc, uts, cgroup",
                high.error.value_or("")),
        checked("overlayfs", has_namespaces && high.workspace_mode == "cow", "for cow workspaces",
                has_namespaces ? "cow workspaces are copied instead; use Linux 6.6 or later, run 'modprobe "
                                 "overlay', and work on a local filesystem"
                               : needs_namespaces),
        checked(
            "cgroup2", high.layers.cgroup || low.layers.cgroup, "for exact limits",
            "agentbox enforces the limits by polling instead; boot with systemd.unified_cgroup_hierarchy=1, "
            "and "
            "run as root, in a login session with dbus-user-session, or in a unit with Delegate=yes; a unit "
            "with limits of its own needs Delegate=yes, and must keep its processes in a child cgroup"),
    };
    if (host.caller.uid == 0) {
        const bool lends_root =
            any_of(high.degraded, [](const std::string& entry) { return entry.starts_with("root:"); });
        checks.push_back(checked("idmapped mounts", has_namespaces && !lends_root,
                                 "so that the command is unprivileged when root runs agentbox",
                                 has_namespaces
                                     ? "run as an ordinary user, or with CAP_SYS_ADMIN on ext4, XFS or btrfs"
                                     : needs_namespaces));
    }
    if (apparmor_restricts_namespaces()) {
        checks.push_back(checked("apparmor", has_namespaces, "this host restricts user namespaces",
                                 high.error.value_or("")));
    }
    return checks;
}

/// `find` gives what it found, or throws the message with which a command would be refused.
MechanismCheck looked_for(const std::string& name, std::string_view purpose,
                          const std::function<std::string()>& find) {
    try {
        return {name, true, fmt::format("{}: {}", purpose, find())};
    } catch (const Error& error) {
        return {name, false, std::string(purpose), error.what()};
    }
}

/// What only the stronger isolations and images need.
std::vector<MechanismCheck> judge_extras(const Host& host, const Result& gvisor) {
    const auto obstacle = find_kvm_obstacle(host);
    return {
        checked("runsc", gvisor.exit_code == 0, "for gvisor isolation", gvisor.error.value_or("")),
        looked_for("qemu", "for microvm isolation", [&] { return microvm::find_qemu(*host.files).str(); }),
        checked("kvm", !obstacle, "for microvm isolation",
                obstacle ? fmt::format("{}; {}", obstacle->cause, obstacle->remedy) : ""),
        looked_for("guest kernel", "for microvm isolation",
                   [&] { return kernel::choose(host, "", Path()).release; }),
        looked_for("skopeo", "for 'image pull'", [&] { return image::find_skopeo(host).str(); }),
    };
}

}  // namespace

Diagnosis diagnose(const Host& host) {
    const TemporaryFolder workspace(host);
    Diagnosis diagnosis;
    std::map<std::string, Result> results;
    for (const std::string name : {"low", "medium", "high", "critical"}) {
        const Result& result = results[name] = try_profile(host, name, workspace.path);
        const bool works = result.exit_code == 0;
        diagnosis.profiles.push_back(
            {name, works, works ? result.degraded : std::vector<std::string>(), result.error.value_or("")});
    }
    diagnosis.mechanisms = judge_mechanisms(host, results["low"], results["high"]);
    const Result gvisor =
        try_profile(host, "high", workspace.path, {{{"isolation", std::string("gvisor")}, {"doctor"}}});
    for (MechanismCheck& check : judge_extras(host, gvisor)) diagnosis.mechanisms.push_back(std::move(check));
    return diagnosis;
}

}  // namespace agentbox
