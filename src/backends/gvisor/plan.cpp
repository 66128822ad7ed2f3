// runsc's command line and its OCI bundle.

#include <boost/json/array.hpp>
#include <boost/json/object.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "backends/guest/walls.hpp"
#include "backends/gvisor/gvisor.hpp"
#include "core/base/error.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

namespace json = boost::json;
using Kind = MonitorFile::Kind;

constexpr auto boot_timeout = std::chrono::seconds(60);

/// In gVisor's own memory, which counts against the memory limit. On a shared folder two names of one file
/// are two files to a futex, and sem_open names each semaphore by a hard link, so a waiter would never wake.
json::value shared_memory(const GuestMount& mount, const Limits& limits) {
    json::array options{"nosuid", "nodev", "mode=1777"};
    if (!mount.execute) options.emplace_back("noexec");
    if (limits.disk) options.emplace_back(fmt::format("size={}", limits.disk->count));
    return {{"type", "tmpfs"},
            {"source", "tmpfs"},
            {"destination", mount.target.str()},
            {"options", std::move(options)}};
}

/// gVisor caches what it learns of the root, but asks the host anew each time about these.
json::array bundle_mounts(const Plan& plan) {
    json::array mounts;
    for (const GuestMount& mount : plan.guest.mounts) {
        if (mount.target == Path("/dev/shm") && mount.target != plan.workspace.inside_path &&
            mount_holding(plan.mounts, mount.target)->kind == MountKind::scratch) {
            mounts.push_back(shared_memory(mount, plan.limits.wanted));
            continue;
        }
        json::array options{"rbind", mount.write ? "rw" : "ro"};
        if (!mount.execute) options.emplace_back("noexec");
        mounts.push_back({{"type", "bind"},
                          {"source", mount.target.rebased(Path(), Path(monitor_paths::guest_root)).str()},
                          {"destination", mount.target.str()},
                          {"options", std::move(options)}});
    }
    return mounts;
}

/// The places inside that show an overlay, if it has to follow the host.
std::vector<Path> followed_overlays(const Draft& draft) {
    std::vector<Path> places;
    if (!draft.policy.is_named) return places;
    for (const Mount& mount : draft.plan.mounts) {
        if (mount.kind == MountKind::overlay) places.push_back(mount.target);
        if (mount.kind == MountKind::alias && contains(places, mount.source)) places.push_back(mount.target);
    }
    return places;
}

std::string bundle_configuration(const Plan& plan, const std::vector<Path>& overlays) {
    json::array arguments{guest_init_path, "gvisor"};
    for (const Path& overlay : overlays) arguments.emplace_back(overlay.str());
    // For Gvisor::enter. Init gives them up before it starts a command.
    const json::array capabilities{"CAP_CHOWN", "CAP_FOWNER", "CAP_SETUID", "CAP_SETGID"};
    return json::serialize(json::value{
        {"ociVersion", "1.0.2"},
        {"hostname", "agentbox"},
        // It is read-only already, and runsc's way to make it so would fail on the locked flags.
        {"root", {{"path", monitor_paths::guest_root}, {"readonly", false}}},
        {"mounts", bundle_mounts(plan)},
        {"process",
         {{"args", std::move(arguments)},
          {"cwd", "/"},
          {"env", json::array{"HOME=/"}},  // or runsc reads /etc/passwd to find one
          {"user", {{"uid", 0}, {"gid", 0}}},
          {"capabilities",
           {{"bounding", capabilities}, {"permitted", capabilities}, {"effective", capabilities}}}}}});
}

/// False where something else has that place.
bool add_link(Plan& plan, const Path& name, const char* target) {
    if (mount_holding(plan.mounts, name) != nullptr) return false;
    plan.mounts.insert(plan.mounts.begin(), {.kind = MountKind::symlink, .target = name, .content = target});
    return true;
}

}  // namespace

void plan_gvisor(Draft& draft) {
    const auto runsc = find_monitor(draft.files, "runsc");
    if (!runsc)
        fail("gvisor isolation needs runsc in /usr/bin or /usr/local/bin; install the package 'runsc'");

    Plan& plan = draft.plan;
    const Path own(monitor_paths::own);
    GuestPlan& guest = plan.guest;
    const std::vector<Path> overlays = followed_overlays(draft);
    guest.files.insert(guest.files.end(),
                       {{Kind::host_file, own / "runsc", *runsc},
                        {Kind::made_up, own / "config.json", {}, bundle_configuration(plan, overlays)},
                        {Kind::scratch, own / "state"},
                        {Kind::scratch, Path("/tmp")},
                        {Kind::proc, Path("/proc")}});
    // With --network=host the command's sockets would be the host kernel's. This way gVisor has its own
    // stack, and the gate is reached over the link. The limits are ours to hold, and so is the overlay.
    guest.launcher = {(own / "runsc").str(),
                      "--root=" + (own / "state").str(),
                      "--rootless",
                      "--network=none",
                      "--ignore-cgroups",
                      "--overlay2=none",
                      "run",
                      "--bundle=" + own.str(),
                      "guest"};
    // gVisor keeps open each name that it caches, and an overlay cannot forget a name that is in use.
    if (!overlays.empty()) guest.launcher.insert(guest.launcher.begin() + 1, "--dcache=0");
    guest.boot_timeout = boot_timeout;
    guest.time_to_kill_a_job = std::chrono::seconds(10);
    // runsc starts four times over, and at Go's default pace each spends a tenth of that collecting garbage.
    guest.environment = {"GOGC=200"};
    guest.monitor_is_go = true;

    // runsc puts each of its parts into new namespaces, an empty root and a seccomp filter of its own.
    // Landlock would forbid those mounts. Its kernel catches the command's calls with ptrace.
    guest.monitor_is_root = true;
    guest.monitor_calls = {"clone", "unshare", "setns", "mount", "umount2", "pivot_root", "chroot", "ptrace"};
    plan.landlock = {};

    if (!add_link(plan, Path(guest_init_path), "bin/agentbox"))
        fail("gvisor isolation needs {} for itself; choose another destination", inside::own);
    add_link(plan, Path("/etc/ld.so.preload"), gvisor_preload_list);
}

}  // namespace agentbox
