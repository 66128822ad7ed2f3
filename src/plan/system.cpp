// The parts of the root that every sandbox has: system folders, /dev, /proc and the scratch folders.

#include <algorithm>

#include "plan/debugging.hpp"
#include "plan/draft.hpp"
#include "plan/lasting_home.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr std::string_view system_folders[] = {"/usr",   "/bin",   "/sbin",   "/lib",
                                               "/lib32", "/lib64", "/libx32", "/nix/store"};
constexpr std::string_view devices[] = {"/dev/null",   "/dev/zero",    "/dev/full",
                                        "/dev/random", "/dev/urandom", "/dev/tty"};

constexpr std::pair<std::string_view, std::string_view> device_links[] = {{"/dev/fd", "/proc/self/fd"},
                                                                          {"/dev/stdin", "/proc/self/fd/0"},
                                                                          {"/dev/stdout", "/proc/self/fd/1"},
                                                                          {"/dev/stderr", "/proc/self/fd/2"},
                                                                          {"/dev/ptmx", "pts/ptmx"}};

// Where the kernel and its drivers keep settings that need no privilege. The rest takes host uid 0 to write.
constexpr std::string_view open_proc_folders[] = {"/proc/sys",  "/proc/pressure", "/proc/driver",
                                                  "/proc/acpi", "/proc/asound",   "/proc/scsi"};
// These leak the host's keys, boot secrets, addresses or processes.
constexpr std::string_view proc_masks[] = {"/proc/keys", "/proc/cmdline", "/proc/kallsyms"};
// Only host uid 0 can open these.
constexpr std::string_view proc_masks_for_root[] = {
    "/proc/kcore",      "/proc/timer_list", "/proc/slabinfo",   "/proc/vmallocinfo",
    "/proc/kpageflags", "/proc/kpagecount", "/proc/kpagecgroup"};

// Without a /proc of its own, the command gets only what describes no host process.
constexpr std::string_view harmless_proc_entries[] = {"/proc/cpuinfo",
                                                      "/proc/meminfo",
                                                      "/proc/stat",
                                                      "/proc/loadavg",
                                                      "/proc/uptime",
                                                      "/proc/version",
                                                      "/proc/filesystems",
                                                      "/proc/sys/vm",
                                                      "/proc/sys/fs",
                                                      "/proc/sys/kernel/osrelease",
                                                      "/proc/sys/kernel/pid_max"};

void plan_system_folders(Draft& draft) {
    for (const std::string_view name : system_folders) {
        const Resolved folder = resolve(draft.files, name);
        if (!folder.is_folder()) continue;
        if (!draft.is_shown(folder.path)) draft.show(folder, "the system folders");
        draft.link(Path(name), folder.path);  // a merged /usr
    }
    // Yarn 1 keeps root's cache here, private packages and all.
    const Resolved cache = resolve(draft.files, "/usr/local/share/.cache/yarn");
    if (cache.is_folder()) draft.hidden.push_back(cache.path);
}

void plan_kernel_files(Draft& draft) {
    auto& mounts = draft.plan.mounts;
    for (const std::string_view name : devices) {
        const Path path(name);
        if (draft.files.info(path).kind == FileKind::other)
            draft.show_device(path, path, "the harmless devices").is_system = true;
    }
    if (!draft.plan.abilities.has_namespaces) {
        for (const std::string_view name : harmless_proc_entries) {
            draft.plan.landlock.rules.push_back({.path = Path(name), .optional = true});
        }
        return;
    }
    for (const auto& [name, target] : device_links) {
        mounts.push_back({.kind = MountKind::symlink, .target = Path(name), .content = std::string(target)});
    }
    mounts.push_back({.kind = MountKind::devpts, .target = Path("/dev/pts")});
    // A debugger writes to /proc/PID/mem, which neither a mount nor Landlock can open alone.
    mounts.push_back(
        {.kind = MountKind::proc, .target = Path("/proc"), .access = {.write = allows_debugging(draft)}});
    const auto mask = [&](std::string_view name) {
        mounts.push_back({.kind = MountKind::mask, .target = Path(name), .optional = true});
    };
    std::for_each(std::begin(proc_masks), std::end(proc_masks), mask);
    if (draft.plan.identity.outside.uid == 0)
        std::for_each(std::begin(proc_masks_for_root), std::end(proc_masks_for_root), mask);
}

void plan_scratch(Draft& draft) {
    Plan& plan = draft.plan;
    const auto add = [&](const Path& target) {
        plan.mounts.push_back(
            {.kind = MountKind::scratch, .target = target, .access = draft.writable_access()});
    };
    if (plan.host_scratch) {
        add(*plan.host_scratch / "tmp");
    } else {
        add(Path("/tmp"));
        add(Path("/dev/shm"));
        draft.link(Path("/var/tmp"), Path("/tmp"));
    }

    const std::string& name = draft.policy.filesystem.home;
    if (name.empty()) {
        add(draft.home_inside);
        return;
    }
    Resolved home = {.path = lasting_home(draft.policy, draft.host)};
    home.info = {FileKind::directory, draft.host.caller};
    plan.own_folders.push_back(home.path);
    Mount& mount = draft.show(home, "--home " + name);
    mount.target = draft.home_inside;
    mount.access = draft.writable_access();
    mount.act_as = draft.acting_owner(home.info);
}

}  // namespace

std::vector<Mount> covers_of_proc(const Draft& draft, const Mount& proc) {
    std::vector<Mount> covers;
    if (!proc.access.write || draft.plan.abilities.has_guest) return covers;
    if (draft.plan.identity.outside.uid != 0 && !draft.policy.filesystem.gpu) {
        for (const std::string_view name : open_proc_folders) {
            if (draft.files.info(Path(name)).kind == FileKind::directory)
                covers.push_back({.kind = MountKind::protect, .target = Path(name), .optional = true});
        }
        return covers;
    }
    for (const DirEntry& entry : draft.files.list(proc.target)) {
        if (entry.kind == FileKind::symlink || parse_unsigned(entry.name)) continue;
        const Path path = proc.target / entry.name;
        if (entry.kind == FileKind::directory || (draft.files.info(path).mode & 0222) != 0)
            covers.push_back({.kind = MountKind::protect, .target = path, .optional = true});
    }
    return covers;
}

void plan_system(Draft& draft) {
    choose_root(draft);
    if (!draft.root) plan_system_folders(draft);
    plan_system_facts(draft);
    plan_kernel_files(draft);
    plan_scratch(draft);
}

}  // namespace agentbox
