#include "covers/live_covers.hpp"

#include "core/base/error.hpp"
#include "core/late_covers.hpp"
#include "git/keys.hpp"
#include "plan/git.hpp"
#include "plan/secret_files.hpp"
#include "policy/flag_text.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox {

using namespace std::chrono_literals;

LiveCovers::LiveCovers(const Host& host, const Plan& plan) : host_(host), plan_(plan) {
    for (const Mount& mount : plan.mounts) {
        if (mount.is_cover() && mount.kind != MountKind::pin && !mount.source.is_root())
            covers_.push_back({mount, host.files->info(mount.source).changed});
    }
}

std::vector<Path> LiveCovers::sources() const {
    std::vector<Path> found;
    found.reserve(covers_.size());
    for (const Cover& cover : covers_) found.push_back(cover.mount.source);
    return found;
}

bool LiveCovers::covers(const Path& source) const {
    return any_of(covers_, [&](const Cover& cover) { return cover.mount.source.contains(source); });
}

bool LiveCovers::hides(const Path& source) const {
    return any_of(covers_, [&](const Cover& cover) {
        return cover.mount.kind != MountKind::protect && cover.mount.source.contains(source);
    });
}

std::vector<Path> LiveCovers::late_sources() const {
    std::vector<Path> found;
    for (const Cover& cover : covers_) {
        if (cover.is_late) found.push_back(cover.mount.source);
    }
    return found;
}

void LiveCovers::forget_removed(const Controls& controls) {
    std::erase_if(covers_, [&](const Cover& cover) {
        return !cover.is_late && controls.was_removed(cover.mount.source);
    });
}

void LiveCovers::renew() {
    std::vector<Mount> renewed;
    std::vector<Path> outdated;
    for (auto& [mount, changed, is_late] : covers_) {
        const FileInfo now = host_.files->info(mount.source);
        const Mount* holder = holder_of(mount.target);
        // A change within the same tick keeps the time, so a recent one is looked at again.
        const bool is_recent = now.changed > std::chrono::system_clock::now() - 20ms;
        if (std::exchange(changed, is_recent ? FileTime() : now.changed) == now.changed ||
            now.kind == FileKind::missing || holder == nullptr) {
            continue;
        }
        // A new file is masked at once, often before its content is there.
        const std::string content = content_now(mount);
        const bool is_outdated = std::exchange(mount.content, content) != content && is_late;
        if (is_outdated) outdated.push_back(mount.target);
        // An overlay or a copy has its own file, or keeps its mount.
        if (is_outdated || holder->kind == MountKind::bind)
            renewed.emplace_back(mount).is_folder = now.kind == FileKind::directory;
    }
    lay(renewed, outdated, {});
}

void LiveCovers::update(std::vector<Mount> masks, const std::vector<Path>& lifted) {
    std::erase_if(masks, [&](const Mount& mask) { return !shows_hosts_file(mask.target); });
    if (masks.empty() && lifted.empty()) return;
    std::vector<Path> bared;
    std::erase_if(covers_, [&](const Cover& cover) {
        const bool goes = cover.is_late && contains(lifted, cover.mount.source);
        if (goes) bared.push_back(cover.mount.target);
        return goes;
    });
    std::vector<Path> outdated;
    for (Mount& mask : masks) {
        mask.is_folder = false;
        // One that takes a protection's place is never lifted.
        const bool was_protected =
            std::erase_if(covers_, [&](const Cover& old) { return old.mount.target == mask.target; }) > 0;
        if (was_protected) outdated.push_back(mask.target);
        covers_.push_back({mask, FileTime(), !was_protected});
        const std::string name = name_in_workspace(mask.source, plan_);
        notice(fmt::format("the new file {} is masked; to show it, start again with {}", name,
                           FlagUse{"--ro", name}.str()));
    }
    for (Mount& mask : git_masks()) {
        if (has_git_masks_) bared.push_back(mask.target);
        masks.push_back(std::move(mask));
    }
    has_git_masks_ = true;
    lay(masks, outdated, bared);
}

std::string LiveCovers::content_now(const Mount& cover) const {
    if (cover.kind != MountKind::mask || !cover.access.write) return cover.content;
    if (!may_need_mask(cover.source.parent().name(), cover.source.name()) &&
        cover.source.name().starts_with("config"))
        return git::config_without_credentials(host_.files->read(cover.source).value_or(""));
    return mask_content(*host_.files, cover.source, cover.source).value_or("");
}

const Mount* LiveCovers::holder_of(const Path& target) const {
    const Mount* deepest = nullptr;
    for (const Mount& mount : plan_.mounts) {
        if (mount.shows_host_files() && mount.target.contains(target)) deepest = &mount;
    }
    return deepest;
}

bool LiveCovers::shows_hosts_file(const Path& target) const {
    const Mount* holder = holder_of(target);
    if (holder == nullptr || holder->kind != MountKind::overlay)
        return holder != nullptr && holder->kind == MountKind::bind;
    const std::string upper =
        fmt::format("{}/upper/{}", scratch_name(holder - plan_.mounts.data()), target.below(holder->target));
    return !open_without_symlinks(handles_->scratch.get(), upper, O_PATH | O_NOFOLLOW);
}

/// Git's settings inside name only the masks of the start, and git must not store a later one either.
std::vector<Mount> LiveCovers::git_masks() const {
    const auto& repository = plan_.workspace.repository;
    if (!repository) return {};
    std::vector<Mount> masks;
    const auto extend = [&](const Path& file, std::string text, std::string_view ending) {
        for (const Path& source : late_sources())
            text += fmt::format("\n/{}{}\n", git_pattern_for(source.below(repository->top)), ending);
        masks.push_back(
            {.kind = MountKind::mask, .target = file, .content = std::move(text), .is_folder = false});
    };
    const Path exclude = repository->common / "info/exclude";
    if (const auto text = host_.files->read(exclude)) extend(exclude, *text, "");
    const auto attributes = std::ranges::find(plan_.mounts, Path("/etc/gitattributes"), &Mount::target);
    if (attributes != plan_.mounts.end()) extend(attributes->target, attributes->content, " filter=agentbox");
    return masks;
}

/// In init's mount namespace. /workspace is a copy of the workspace's mounts, and needs its own covers.
std::vector<Path> LiveCovers::places_of(const std::vector<Path>& targets) const {
    const Path root = plan_.abilities.has_guest ? Path(monitor_paths::guest_root) : Path();
    const Mount& last = plan_.mounts.back();
    std::vector<Path> places;
    for (const Path& target : targets) {
        places.push_back(target.rebased(Path(), root));
        if (last.kind == MountKind::alias && last.source.contains(target))
            places.push_back(target.rebased(last.source, last.target).rebased(Path(), root));
    }
    return places;
}

void LiveCovers::lay(const std::vector<Mount>& covers, const std::vector<Path>& outdated,
                     const std::vector<Path>& lifted) {
    std::erase_if(pending_, [&](const Mount& cover) {
        return contains(outdated, cover.target) || !contains(sources(), cover.source) ||
               host_.files->info(cover.source).kind == FileKind::missing;
    });
    pending_.insert(pending_.end(), covers.begin(), covers.end());
    if (pending_.empty() && lifted.empty()) return;
    std::vector<Mount> placed;
    for (const Mount& cover : pending_) {
        for (Path& place : places_of({cover.target})) placed.emplace_back(cover).target = std::move(place);
    }
    const Covered outcome = lay_late_covers(handles_->mount_namespace.get(), plan_.identity, placed,
                                            places_of(outdated), places_of(lifted));
    if (outcome == Covered::not_all && !pending_.empty())
        fail("cannot cover the host's new {}", pending_.front().source);
    if (outcome != Covered::all_that_show) pending_.clear();
}

}  // namespace agentbox
