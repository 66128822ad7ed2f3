// A cover lies on one file. When the host puts another in its place, as editors do, or makes a new secret
// file, this covers that one too: at once, and always before a named sandbox's next command.

#include "covers/covers.hpp"

#include <sys/signalfd.h>

#include <csignal>
#include <set>

#include "backends/backends.hpp"
#include "core/base/error.hpp"
#include "core/late_covers.hpp"
#include "covers/authorship.hpp"
#include "git/keys.hpp"
#include "plan/git.hpp"
#include "plan/secret_files.hpp"
#include "plan/survey.hpp"
#include "policy/flag_text.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

using namespace std::chrono_literals;

constexpr size_t most_watched_folders = 64;
constexpr auto first_watch = 5ms;
constexpr auto shortest_interval = 500ms;

/// Wakes us when a folder gains an entry. inotify would do too, but closing it can take 15 ms.
class FolderWatch {
public:
    explicit FolderWatch(const std::set<Path>& folders) {
        sigset_t wanted;
        sigemptyset(&wanted);
        sigaddset(&wanted, SIGIO);
        signals_ = Fd(signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK));
        for (const Path& folder : folders) {
            if (folders_.size() == most_watched_folders) break;
            const Fd& opened =
                folders_.emplace_back(open_without_symlinks(AT_FDCWD, folder.str(), O_RDONLY | O_DIRECTORY));
            fcntl(opened.get(), F_NOTIFY,
                  DN_CREATE | DN_RENAME | DN_MULTISHOT);  // or else the timer finds it
        }
    }

    void watch(Poller& poller, const std::function<void()>& on_change) {
        poller.on_readable(signals_.get(), [this, on_change] {
            signalfd_siginfo unused{};
            if (read(signals_.get(), &unused, sizeof unused) > 0) on_change();
        });
    }

private:
    Fd signals_;
    std::vector<Fd> folders_;
};

class CoverRenewer final : public Observer {
public:
    CoverRenewer(const Policy& policy, const Host& host) : policy_(policy), host_(host) {}

    void prepare(const Plan& plan) override {
        plan_ = &plan;
        covers_.clear();
        for (const Mount& mount : plan.mounts) {
            if (mount.is_cover() && mount.kind != MountKind::pin && !mount.source.is_root()) remember(mount);
        }
    }

    void attach(Handles& handles, Controls& controls) override {
        if (!handles.mount_namespace) return;
        handles_ = &handles;
        controls_ = &controls;
        next_look_ = Clock::now() + first_watch;
    }

    void begin(const protocol::Spawn& /*command*/) override {
        if (policy_.is_named) look();
        authorship_.reset();
        if (commands_ == 0 && writes_reach_project()) authorship_.emplace();
        ++commands_;
    }

    void watch(Poller& poller) override {
        if (handles_ == nullptr) return;
        if (folder_watch_) folder_watch_->watch(poller, [this] { on_change(); });
        poller.at(next_look_, [this] {
            if (!folder_watch_) folder_watch_.emplace(folders_to_watch());
            look();
        });
    }

    /// Whatever is there by now may be the command's own.
    void report(Result& /*result*/) override {
        commands_ -= std::min<size_t>(commands_, 1);
        if (commands_ > 0 || !policy_.is_named || !looks_for_new_files() || !writes_reach_project()) return;
        try {
            seen_ = candidates();
        } catch (const Error&) {
            seen_.clear();
        }
    }

private:
    struct Cover {
        Mount mount;
        FileTime changed;  ///< of the file, since a freed inode's number is soon used again
        bool is_late = false;
    };

    void remember(const Mount& mount) { covers_.push_back({mount, host_.files->info(mount.source).changed}); }

    const Path& project() const {
        const WorkspacePlan& workspace = plan_->workspace;
        return workspace.repository ? workspace.repository->top : workspace.host_path;
    }

    bool writes_reach_project() const {
        return any_of(plan_->writable,
                      [&](const Path& top) { return project().contains(top) || top.contains(project()); });
    }

    bool looks_for_new_files() const {
        const WorkspaceMode mode = plan_->workspace.mode;
        const bool is_shown_live = mode != WorkspaceMode::empty &&
                                   (mode != WorkspaceMode::copy || project() != plan_->workspace.host_path);
        return policy_.filesystem.mask_secrets && is_shown_live && !project().contains(host_.home);
    }

    std::set<Path> folders_to_watch() const {
        std::set<Path> folders;
        if (plan_->workspace.mode != WorkspaceMode::empty) folders = {project(), plan_->workspace.host_path};
        for (const Cover& cover : covers_) folders.insert(cover.mount.source.parent());
        return folders;
    }

    /// The files that may be secret.
    std::map<Path, FileInfo> candidates() const {
        std::map<Path, FileInfo> found;
        for (const Path& path : survey(host_, *host_.files, project(), Depth::whole_tree).notable) {
            if (may_be_secret(path.parent().name(), path.name())) found[path] = host_.files->info(path);
        }
        return found;
    }

    /// A build can make thousands of entries a second, and a search takes a while.
    void on_change() {
        if (Clock::now() >= next_search_) return look();
        lay(renewals());
        next_look_ = std::min(next_look_, next_search_);
    }

    void look() {
        if (handles_ == nullptr) return;
        const auto start = Clock::now();
        lay(renewals());
        try {
            if (looks_for_new_files()) update_masks();
        } catch (const Error& error) {
            notice(fmt::format("cannot look for new secret files: {}", error.what()));
            controls_->end_run(Reason::finding);
        }
        const auto pause = 30 * (Clock::now() - start);
        next_search_ = start + pause;
        next_look_ = start + std::max<Clock::duration>(shortest_interval, pause);
    }

    std::vector<Mount> renewals() {
        std::vector<Mount> renewed;
        for (auto& [mount, changed, is_late] : covers_) {
            const FileInfo now = host_.files->info(mount.source);
            // An overlay or a copy has its own file, or keeps its mount.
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
            if (is_outdated) outdated_.push_back(mount.target);
            if (is_outdated || holder->kind == MountKind::bind)
                renewed.emplace_back(mount).is_folder = now.kind == FileKind::directory;
        }
        return renewed;
    }

    std::string content_now(const Mount& cover) const {
        if (cover.kind != MountKind::mask || !cover.access.write) return cover.content;
        if (cover.source.name().starts_with("config"))
            return git::config_without_credentials(host_.files->read(cover.source).value_or(""));
        return mask_content(*host_.files, cover.source, cover.source).value_or("");
    }

    const Mount* holder_of(const Path& target) const {
        const Mount* deepest = nullptr;
        for (const Mount& mount : plan_->mounts) {
            if (mount.shows_host_files() && mount.target.contains(target)) deepest = &mount;
        }
        return deepest;
    }

    /// Planning anew decides, since a new file may well be tracked. Git writes its index last, so a mask may
    /// also have come too soon.
    void update_masks() {
        const std::map<Path, FileInfo> earlier = std::exchange(seen_, candidates());
        // Where the command writes too, its own files must stay readable.
        const bool is_shared = commands_ > 0 && writes_reach_project();
        if (is_shared && authorship_ && !authorship_->take_sample()) {
            seen_ = earlier;
            return;
        }
        const auto is_new = [&](const Path& path) {
            const auto is_covered = [&](const Cover& cover) { return cover.mount.source.contains(path); };
            const auto old = earlier.find(path);
            if (!seen_.contains(path) || any_of(covers_, is_covered)) return false;
            if (!is_shared) return old == earlier.end() || old->second.changed != seen_.at(path).changed;
            return (old == earlier.end() || old->second.size == 0) && authorship_ &&
                   authorship_->is_hosts(path, seen_.at(path).size);
        };
        const auto& repository = plan_->workspace.repository;
        const FileTime index =
            repository ? host_.files->info(repository->git_folder / "index").changed : FileTime();
        const bool may_lift =
            std::exchange(index_changed_, index) != index && any_of(covers_, std::mem_fn(&Cover::is_late));
        if (!may_lift && !any_of(seen_, [&](const auto& each) { return is_new(each.first); })) return;

        std::vector<Mount> wanted = make_plan(policy_, host_, plan_->id).mounts;
        std::erase_if(wanted, [](const Mount& mount) { return mount.kind != MountKind::mask; });
        std::vector<Mount> masks;
        for (const Mount& mount : wanted) {
            const Mount* holder = holder_of(mount.target);
            if (is_new(mount.source) && holder != nullptr && holder->kind != MountKind::copy &&
                !has_own_version(*holder, mount.target))
                masks.emplace_back(mount).is_folder = false;
        }
        std::vector<Path> lifted;
        std::erase_if(covers_, [&](const Cover& cover) {
            const bool goes =
                cover.is_late && seen_.contains(cover.mount.source) &&
                !any_of(wanted, [&](const Mount& mask) { return mask.source == cover.mount.source; });
            if (goes) lifted.push_back(cover.mount.target);
            return goes;
        });
        for (const Mount& mask : masks) {
            covers_.push_back({mask, FileTime(), true});
            const std::string name = name_in_workspace(mask.source, *plan_);
            notice(fmt::format("the new file {} is masked; to show it, start again with {}", name,
                               FlagUse{"--ro", name}.str()));
        }
        if (!masks.empty() || !lifted.empty()) exclude_from_git(masks, lifted);
        lay(masks, lifted);
    }

    /// Git's settings inside name only the masks of the start, and `git add -A` must not store a later one.
    void exclude_from_git(std::vector<Mount>& masks, std::vector<Path>& lifted) {
        const auto& repository = plan_->workspace.repository;
        const Path file = repository ? repository->common / "info/exclude" : Path();
        std::optional<std::string> patterns = host_.files->read(file);
        if (!repository || !patterns) return;
        for (const Cover& cover : covers_) {
            if (cover.is_late)
                *patterns += "\n/" + git_pattern_for(cover.mount.source.below(repository->top));
        }
        if (std::exchange(has_excluded_, true)) lifted.push_back(file);
        masks.push_back({.kind = MountKind::mask,
                         .target = file,
                         .source = file,
                         .content = *patterns + '\n',
                         .is_folder = false});
    }

    bool has_own_version(const Mount& holder, const Path& target) const {
        const std::string upper = fmt::format("{}/upper/{}", scratch_name(&holder - plan_->mounts.data()),
                                              target.below(holder.target));
        return holder.kind == MountKind::overlay &&
               open_without_symlinks(handles_->scratch.get(), upper, O_PATH | O_NOFOLLOW);
    }

    /// /workspace is a copy of the workspace's mounts, and needs its own.
    std::optional<Path> alias_of(const Path& target) const {
        const Mount& last = plan_->mounts.back();
        if (last.kind != MountKind::alias || !last.source.contains(target)) return std::nullopt;
        return target.rebased(last.source, last.target);
    }

    std::vector<Path> with_aliases(const std::vector<Path>& targets) const {
        std::vector<Path> all = targets;
        for (const Path& target : targets) {
            if (const auto alias = alias_of(target)) all.push_back(*alias);
        }
        return all;
    }

    void lay(const std::vector<Mount>& covers, const std::vector<Path>& lifted = {}) {
        const std::vector<Path> outdated = with_aliases(std::exchange(outdated_, {}));
        std::erase_if(pending_, [&](const Mount& cover) {
            return contains(outdated, cover.target) ||
                   !any_of(covers_,
                           [&](const Cover& wanted) { return wanted.mount.source == cover.source; }) ||
                   host_.files->info(cover.source).kind == FileKind::missing;
        });
        for (const Mount& cover : covers) {
            pending_.push_back(cover);
            if (const auto alias = alias_of(cover.target)) pending_.emplace_back(cover).target = *alias;
        }
        if (pending_.empty() && lifted.empty()) return;
        const Covered outcome = lay_late_covers(handles_->mount_namespace.get(), plan_->identity, pending_,
                                                outdated, with_aliases(lifted));
        if (outcome == Covered::not_all && !pending_.empty()) {
            notice(fmt::format("cannot cover the host's new {}, so the sandbox is ended",
                               pending_.front().source));
            controls_->end_run(Reason::finding);
        }
        if (outcome != Covered::all_that_show) pending_.clear();
    }

    const Policy& policy_;
    const Host& host_;
    const Plan* plan_ = nullptr;
    const Handles* handles_ = nullptr;
    Controls* controls_ = nullptr;
    std::vector<Cover> covers_;
    std::vector<Mount> pending_;  ///< covers whose files do not show inside yet
    std::vector<Path> outdated_;  ///< late masks that no longer match their files
    std::map<Path, FileInfo> seen_;
    std::optional<Authorship> authorship_;
    bool has_excluded_ = false;
    FileTime index_changed_;
    std::optional<FolderWatch> folder_watch_;
    Clock::time_point next_look_;
    Clock::time_point next_search_;
    size_t commands_ = 0;  ///< begun and not yet reported
};

}  // namespace

std::unique_ptr<Observer> make_cover_renewer(const Policy& policy, const Host& host) {
    return std::make_unique<CoverRenewer>(policy, host);
}

}  // namespace agentbox
