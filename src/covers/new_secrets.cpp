#include "covers/new_secrets.hpp"

#include "backends/backends.hpp"
#include "core/base/error.hpp"
#include "git/keys.hpp"
#include "plan/product_survey.hpp"
#include "plan/secret_files.hpp"
#include "policy/flag_text.hpp"
#include "sys/text.hpp"
#include "sys/tokens.hpp"

namespace agentbox {

const Path& NewSecrets::project() const {
    return plan_.workspace.repository ? plan_.workspace.repository->top : plan_.workspace.host_path;
}

bool NewSecrets::is_needed() const {
    const WorkspaceMode mode = plan_.workspace.mode;
    const bool is_shown_live = mode != WorkspaceMode::empty &&
                               (mode != WorkspaceMode::copy || project() != plan_.workspace.host_path);
    return policy_.filesystem.mask_secrets && is_shown_live && !project().contains(host_.home);
}

bool NewSecrets::writes_reach_project() const {
    return any_of(plan_.writable,
                  [&](const Path& top) { return project().contains(top) || top.contains(project()); });
}

void NewSecrets::note_command_began() {
    ++commands_;
    if (is_needed() && writes_reach_project()) authorship_.emplace(*host_.files, plan_.abilities.has_guest);
}

void NewSecrets::note_command_ended() {
    commands_ -= std::min<size_t>(commands_, 1);
    if (commands_ > 0 || !authorship_) return;
    authorship_.reset();
    try {
        if (policy_.is_named) seen_ = candidates();  // whatever is there by now may be the command's own
    } catch (const Error&) {
        seen_.clear();
    }
}

void NewSecrets::note_activity() {
    if (authorship_) authorship_->take_sample();
}

/// The files that may be secret.
std::map<Path, FileInfo> NewSecrets::candidates() {
    Survey found = survey(host_, *host_.files, project(), Depth::whole_tree);
    folders_ = std::move(found.folders);
    for (const Path& top : found.skipped) {
        folders_.push_back(top);
        for (const DirEntry& entry :
             is_dependency_folder(top.name()) ? std::vector<DirEntry>() : host_.files->list(top)) {
            if (entry.kind == FileKind::directory) folders_.push_back(top / entry.name);
        }
    }
    std::map<Path, FileInfo> files;
    if (searches_products_) {
        for (const Path& path : survey_products(host_, *host_.files, project(), found.skipped).secrets)
            files[path] = host_.files->info(path);
    }
    for (const Path& path : found.secrets) files[path] = host_.files->info(path);
    if (const auto& repository = plan_.workspace.repository) {
        const Path config = repository->common / "config";
        if (git::holds_credentials(host_.files->read(config).value_or("")))
            files[config] = host_.files->info(config);
    }
    return files;
}

/// Whether the command can read it, and it may have something to hide.
bool NewSecrets::is_bare(const Path& file, const LiveCovers& covers) const {
    const auto allows = [&](const PathRule& rule) {
        return rule.kind == PathRule::Kind::files && rule.path.contains(file);
    };
    if (plan_.abilities.has_namespaces ? covers.hides(file) : !any_of(plan_.landlock.rules, allows))
        return false;
    const bool is_git_config = !may_need_mask(file.parent().name(), file.name());
    return is_git_config || mask_content(*host_.files, file, file);
}

/// The command's own files must stay readable. But it has no service's real token, and cannot write under a
/// cover.
bool NewSecrets::may_be_hosts(const Path& file, const FileInfo& info, const LiveCovers& covers) const {
    return !authorship_ || covers.covers(file) || authorship_->is_hosts(file, info.size) ||
           (plan_.abilities.has_namespaces && holds_known_token(host_.files->read(file).value_or("")));
}

/// Planning anew decides, since a file may be tracked, or granted by name. Every isolation hides the same
/// files.
std::vector<Mount> NewSecrets::plan_masks() const {
    Policy policy = policy_;
    policy.isolation = Policy().isolation;  // the default, which has masks
    policy.strict = false;
    std::vector<Mount> masks = make_plan(policy, host_, plan_.id).mounts;
    std::erase_if(masks, [](const Mount& mount) { return mount.kind != MountKind::mask; });
    return masks;
}

void NewSecrets::search(LiveCovers& covers) {
    if (!is_needed()) return;
    const std::map<Path, FileInfo> now = candidates();
    const bool is_counted = !authorship_ || authorship_->take_sample();
    std::set<Path> fresh;
    for (const auto& [path, info] : now) {
        const auto old = seen_.find(path);
        if (old != seen_.end() && old->second.changed == info.changed && old->second.size == info.size)
            continue;
        if (may_be_hosts(path, info, covers) && is_bare(path, covers)) fresh.insert(path);
    }
    if (is_counted) seen_ = now;

    // Git writes its index last, so a mask may have come too soon.
    const auto& repository = plan_.workspace.repository;
    const FileTime index =
        repository ? host_.files->info(repository->git_folder / "index").changed : FileTime();
    std::vector<Path> lifted = covers.late_sources();
    if ((std::exchange(index_changed_, index) == index || lifted.empty()) && fresh.empty()) return;

    std::vector<Mount> masks = plan_masks();
    std::erase_if(lifted, [&](const Path& source) {
        return !now.contains(source) ||
               any_of(masks, [&](const Mount& mask) { return mask.source == source; });
    });
    std::erase_if(masks, [&](const Mount& mask) { return !fresh.contains(mask.source); });
    if (!plan_.abilities.has_namespaces && !masks.empty()) {
        const std::string name = name_in_workspace(masks.front().source, plan_);
        fail("{} isolation cannot mask the new file {} (start again, with --isolation namespace or {})",
             plan_.isolation, name, FlagUse{"--ro", name}.str());
    }
    covers.update(std::move(masks), lifted);
}

}  // namespace agentbox
