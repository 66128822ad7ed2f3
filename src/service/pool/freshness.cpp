#include "service/pool/freshness.hpp"

#include <mntent.h>

#include <climits>
#include <thread>

#include "core/wire.hpp"
#include "sys/text.hpp"

namespace agentbox::service {
namespace {

using namespace std::chrono_literals;

/// All of a plan that is fixed once the sandbox stands and that depends on the host.
std::string walls_of(const Plan& plan) {
    wire::Writer writer;
    for (const Mount& mount : plan.mounts) {
        writer(mount.kind, mount.target, mount.source, mount.content, mount.access, mount.is_folder,
               mount.act_as);
    }
    for (const PathRule& rule : plan.landlock.rules) writer(rule.path, rule.kind, rule.access);
    writer(plan.workspace.mode, plan.seccomp.guards, plan.commands, plan.guest, plan.writable,
           plan.host_scratch);
    return std::move(writer.bytes);
}

/// A freed inode's number is soon used again, hence the times. A folder's entries may change.
std::string identity_of(const Path& path) {
    struct statx status {};
    if (statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_BTIME, &status) < 0)
        return {};
    const bool has_birth = (status.stx_mask & STATX_BTIME) != 0;
    const statx_timestamp time = S_ISREG(status.stx_mode) ? status.stx_ctime
                                 : has_birth              ? status.stx_btime
                                                          : statx_timestamp{};
    wire::Writer writer;
    writer(status.stx_dev_major, status.stx_dev_minor, status.stx_ino, status.stx_mode, time.tv_sec,
           time.tv_nsec);
    return std::move(writer.bytes);
}

/// Every change to a file or to a folder's entries moves its ctime, which nobody can set.
size_t digest_of(int parent, const std::string& name, size_t depth = 0) {
    struct stat status {};
    if (fstatat(parent, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) < 0) return 0;
    wire::Writer writer;
    writer(name, status.st_ino, status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
    size_t digest = std::hash<std::string>()(writer.bytes);
    // No deeper tree can be copied.
    if (!S_ISDIR(status.st_mode) || depth > PATH_MAX / 2) return digest;
    const Fd folder = open_at(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    for (const DirEntry& entry : folder ? list_directory(folder.get()) : std::vector<DirEntry>())
        digest += digest_of(folder.get(), entry.name, depth + 1);
    return digest;
}

}  // namespace

Freshness::Freshness(const Plan& plan) : walls_(walls_of(plan)) {
    for (const Mount& mount : plan.mounts) {
        if (mount.kind == MountKind::alias || mount.source.is_root()) continue;
        sources_.push_back({mount.source, identity_of(mount.source)});
        if (mount.shows_host_files()) shown_folders_.push_back(mount.source);
        if (mount.kind == MountKind::copy || mount.kind == MountKind::shadow)
            copies_.emplace_back(mount.source, digest_of(AT_FDCWD, mount.source.str()));
    }
    // Set-up copies these into the overlay's upper layer.
    for (const std::vector<Path>& names : plan.workspace.hard_links) {
        for (const Path& name : names) {
            const Path original = name.rebased(plan.workspace.inside_path, plan.workspace.host_path);
            sources_.push_back({original, identity_of(original)});
        }
    }
    // Landlock ties the right to run a program to its file, and not to its name.
    for (const Path& program : plan.commands.host_files) sources_.push_back({program, identity_of(program)});
    for (const PathRule& rule : plan.landlock.rules) {
        if (plan.commands.is_restricted && rule.access.execute &&
            !contains(plan.commands.programs, rule.path))
            sources_.push_back({rule.path, identity_of(rule.path)});  // a dynamic loader
    }
    mount_points_ = mount_points();
    // File times move in ticks. What changes in this one may keep its time, so the copy must come after it.
    if (!copies_.empty()) std::this_thread::sleep_for(10ms);
}

std::vector<Path> Freshness::mount_points() const {
    std::vector<Path> points;
    const std::unique_ptr<FILE, int (*)(FILE*)> table(setmntent("/proc/self/mounts", "re"), endmntent);
    while (const mntent* entry = table ? getmntent(table.get()) : nullptr) {
        const Path point(entry->mnt_dir);
        if (any_of(shown_folders_, [&](const Path& folder) { return folder.contains(point); }))
            points.push_back(point);
    }
    return points;
}

std::optional<std::string> Freshness::check_mounts(const Plan& now) {
    if (walls_of(now) != walls_) return "the set of visible paths has changed";
    for (const Source& source : sources_) {
        if (identity_of(source.path) != source.identity) return fmt::format("{} has changed", source.path);
    }
    if (!have_mounts_differed_ && !mount_watch_.has_seen_change()) return std::nullopt;
    if (mount_points() == mount_points_) return std::nullopt;
    have_mounts_differed_ = true;
    return "a filesystem has been mounted or unmounted";
}

std::optional<std::string> Freshness::check_copies() const {
    for (const auto& [folder, digest] : copies_) {
        if (digest_of(AT_FDCWD, folder.str()) != digest)
            return fmt::format("{} has changed since it was copied", folder);
    }
    return std::nullopt;
}

}  // namespace agentbox::service
