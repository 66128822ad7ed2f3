#include "quarantine/guard.hpp"

#include "core/base/error.hpp"
#include "plan/git.hpp"
#include "plan/host_executed.hpp"
#include "plan/resolve.hpp"
#include "quarantine/config_merge.hpp"
#include "sys/text.hpp"

namespace agentbox::quarantine {
namespace {

constexpr size_t most_remembered_bytes = size_t{32} << 20;
constexpr auto longest_wait = std::chrono::seconds(1);

/// A paused rebase runs the commands in its list.
bool runs_a_command(std::string_view todo) {
    return any_of(split(todo, '\n'), [](std::string_view line) {
        return trim(line).starts_with('x') || trim(line).starts_with("exec");
    });
}

}  // namespace

Guard::Guard(const Host& host, const Plan& plan, FileTime start) : host_(host), plan_(plan) {
    for (const Mount& mount : plan.mounts) {
        const bool is_read_only_grant = mount.kind == MountKind::bind && !mount.access.write;
        if (((mount.is_cover() && mount.kind != MountKind::pin) || is_read_only_grant) &&
            is_writable(mount.source))
            out_of_reach_.push_back(mount.source);
    }
    start_anew(start);
}

bool Guard::is_writable(const Path& path) const {
    return any_of(plan_.writable, [&](const Path& top) { return top.contains(path); });
}

/// A grant of the very path is how the caller lifts its protection.
bool Guard::is_out_of_reach(const Path& path) const {
    return !is_writable(path) || contains(plan_.writable, path) ||
           any_of(out_of_reach_, [&](const Path& covered) { return covered.contains(path); });
}

bool Guard::for_each_file_in(const Path& root, const std::function<void(const Path&)>& visit) const {
    if (is_out_of_reach(root)) return true;
    // A git folder has roots of its own, and an agent's working trees are searched like the rest of the
    // project. Those names mean nothing elsewhere: an agent loads subagents and commands from any depth.
    const auto enters = [&](const std::string& name) {
        const Path folder(name);
        const bool is_git_folder =
            folder.name() == ".git" && (folder == root || start_.git_folders.contains(folder));
        const bool has_worktrees =
            folder.parent().contains(root) && holds_worktrees(folder.parent().name(), folder.name());
        return !is_out_of_reach(folder) && !is_git_folder && !has_worktrees;
    };
    return for_each_file(host_tree(), in_host_tree(root), enters, [&](const std::string& file) {
        if (!is_out_of_reach(Path(file))) visit(Path(file));
    });
}

void Guard::remember(const std::set<Path>& roots) {
    size_t bytes = 0;
    for (const Path& root : roots) {
        const bool is_whole = for_each_file_in(root, [&](const Path& file) {
            const Version& version = known_[file] = bytes < most_remembered_bytes
                                                        ? read_version(file)
                                                        : Version{host_tree().inspect(in_host_tree(file))};
            bytes += version.bytes ? version.bytes->size() : 0;
        });
        if (!is_whole) too_large_.insert(root);
    }
}

/// What a symlink or a setting of the user's leads to is executed as well. One of the command's is held
/// instead.
std::set<Path> Guard::find_targets(const Candidates& found) const {
    std::vector<Path> paths;
    for (const auto& [path, version] : known_) {
        if (version.entry.is_symlink() && path.name() != ".git" && path.name() != "objects")
            paths.push_back(path);
    }
    const std::optional<Repository>& project = plan_.workspace.repository;
    for (const Path& folder : found.git_folders) {
        if (project && project->common.contains(folder)) continue;  // the plan has those
        for (Path& path : git_control_paths(host_, folder, folder.parent()).all())
            paths.push_back(std::move(path));
    }
    std::set<Path> targets;
    for (const Path& path : paths) {
        const Resolved target = resolve(*host_.files, path.str());
        targets.insert(target.links.begin(), target.links.end());
        if (!target.path.contains(path.parent())) targets.insert(target.path);
    }
    return targets;
}

void Guard::start_anew(FileTime start) {
    const Candidates found(host_, plan_, nullptr);
    start_ = {start, found.git_folders};
    known_.clear();
    remember(found.roots);
    targets_ = find_targets(found);
    remember(targets_);
    for (const auto& [path, version] : known_) {
        if (!was_users(path, version)) users_versions_.emplace(path, version);
    }
}

/// A stash takes the user's uncommitted version away, and brings it back.
bool Guard::was_users(const Path& path, const Version& version) const {
    const auto [first, last] = users_versions_.equal_range(path);
    return std::any_of(first, last, [&](const auto& old) { return old.second == version; });
}

/// What `git worktree add`, `git submodule update` and `git clone --shared` write, if it leads only to git
/// folders that are being reviewed too.
bool Guard::is_harmless_pointer(const Path& path, const Version& now, const Candidates& found) const {
    const Path folder = path.parent();
    const auto leads_to = [&](std::string_view text, const Path& base) {
        return resolve(*host_.files, trim(text), base);
    };
    const auto is_reviewed = [&](const Resolved& target, const Path& git_folder) {
        return target.links.empty() && found.git_folders.contains(git_folder);
    };
    if (!now.bytes || now.bytes->find('\0') != std::string::npos) return false;
    const std::string_view text = *now.bytes;
    // Git strips only the line's end, and unquotes, so there must be nothing for us to read otherwise.
    const std::vector<std::string_view> lines = split(text, '\n');
    const bool is_plain =
        !any_of(lines, [](std::string_view line) { return trim(line) != line || line.starts_with('"'); });
    if (path.name() == "git-rebase-todo") return !runs_a_command(text);
    // With a slash, the name of a merge strategy is a path.
    if (path.name() == "strategy" || path.name() == "opts") return text.find('/') == std::string_view::npos;
    if (!is_plain) return false;
    if (path.name() == "alternates") {
        return !any_of(lines, [&](std::string_view line) {
            const Resolved objects = leads_to(line, folder.parent());
            return objects.path.name() != "objects" || !is_reviewed(objects, objects.path.parent());
        });
    }
    if (lines.size() != 1 || text.starts_with('\n')) return false;
    constexpr std::string_view mark = "gitdir: ";
    if (path.name() == ".git" && text.starts_with(mark) && !trim(text.substr(mark.size())).empty() &&
        text[mark.size()] > ' ') {
        const Resolved git_folder = leads_to(text.substr(mark.size()), folder);
        return is_reviewed(git_folder, git_folder.path);
    }
    if (folder.parent().name() != "worktrees" || !found.git_folders.contains(folder)) return false;
    const Resolved target = leads_to(text, folder);
    if (path.name() == "commondir")
        return target.path == folder.parent().parent() && is_reviewed(target, target.path);
    return path.name() == "gitdir" &&
           (is_writable(target.path) || !resolve(*host_.files, target.path.parent().str()).exists());
}

/// With the folder around it.
bool Guard::was_moved_here(const Path& path, const Version& now) const {
    return now.bytes && any_of(known_, [&](const auto& old) {
               return old.first != path && old.first.name() == path.name() &&
                      old.second.entry.inode == now.entry.inode &&
                      old.second.entry.status_changed == now.entry.status_changed && old.second == now;
           });
}

void Guard::review_config(const Path& path, const Version& now, HeldWrites& held) {
    const Version& before = known_[path];
    const std::string after = now.bytes.value_or("");
    ConfigMerge merge = merge_config(path, before, before.bytes.value_or(""), after, plan_);
    // The command's own text stays only if it has nothing that git might read otherwise than we do.
    const bool stays = !merge.held && after.find_first_of("\\\r") == std::string::npos;
    if (!stays)
        put_version(host_tree(), in_host_tree(path), Version::of_text(merge.accepted, now.entry.mode));
    if (merge.held) held.add(path, std::move(*merge.held));
    known_[path] = read_version(path);
}

void Guard::take_back(const Path& path, const Path& root, HeldWrites::Write write, HeldWrites& held) {
    if (write.version.entry.is_file() && !write.version.bytes)
        write.large_file = host_tree().open_file(in_host_tree(path));
    const Version& before = known_[path];
    const bool can_restore = before.bytes || before.entry.is_symlink();
    put_version(host_tree(), in_host_tree(path), can_restore ? before : Version());
    known_[path] = read_version(path);
    for (Path up = path.parent(); root.contains(up) && remove_empty_folder(host_tree(), in_host_tree(up));)
        up = up.parent();
    if (!write.version.entry.is_file() || write.version.bytes || write.large_file)
        held.add(path, std::move(write));
}

void Guard::review_file(const Path& path, const Path& root, const Version& now, const Candidates& found,
                        History& history, HeldWrites& held) {
    const bool is_in_git_folder = found.git_folders.contains(path.parent());
    const bool is_config = is_in_git_folder && path.name().starts_with("config");
    const auto is_this = [&](std::string_view name) { return path.str().ends_with(name); };
    const bool is_pointer = path == root && !is_config &&
                            (is_in_git_folder || is_this("/.git") || is_this("/info/alternates") ||
                             any_of(paused_work_files, is_this));
    if (is_pointer) {
        // It is looked at each time, since what it leads to can be swapped.
        if (!is_harmless_pointer(path, now, found)) take_back(path, root, {now}, held);
    } else if (was_users(path, now) || was_moved_here(path, now) ||
               (!is_config && history.holds(path, now))) {
        known_[path] = now;
    } else if (is_config && now.bytes) {
        review_config(path, now, held);
    } else {
        take_back(path, root, {now}, held);
    }
}

std::vector<Path> Guard::review(FileTime settled, const std::optional<Sleep>& sleep, History& history,
                                HeldWrites& held) {
    Candidates found(host_, plan_, &start_);
    const std::map<Path, FileTime> waited = std::exchange(waiting_since_, {});
    const auto is_gits = [&](const Path& path) {
        return path.name() == ".git" || path.name() == "HEAD" ||
               any_of(found.git_folders, [&](const Path& folder) { return folder.contains(path); });
    };
    const auto must_wait = [&](const Path& path, FileTime changed) {
        if ((is_gits(path) ? changed : changed - time_to_settle + time_to_settle_in_tree) <= settled)
            return false;
        // Or a command could keep a file live by touching it again and again.
        const FileTime since = waited.contains(path) ? waited.at(path) : settled;
        if (settled - since > longest_wait) return false;
        waiting_since_[path] = since;
        return true;
    };
    const auto review_root = [&](const Path& root, bool goes_by_time) {
        const bool is_whole = for_each_file_in(root, [&](const Path& path) {
            try {
                const Version now = read_version(path);
                const FileTime changed = now.entry.status_changed;
                const bool is_old =
                    known_.contains(path) ? known_.at(path) == now : goes_by_time && changed < start_.time;
                if (is_old) return;
                // What a symlink or pointer leads to is found only at the start, so those are always
                // reviewed.
                if (sleep && now.bytes && !is_gits(path) && sleep->has_lasted_through(changed)) {
                    users_versions_.emplace(path, known_[path] = now);
                } else if (!must_wait(path, changed)) {
                    review_file(path, root, now, found, history, held);
                }
            } catch (const Error&) {
                found.unsearched.push_back(path);
            }
        });
        if (!is_whole && !too_large_.contains(root)) found.unsearched.push_back(root);
    };
    for (const Path& target : targets_) {
        found.roots.insert(target);
        // A symlink in place of a folder on the way would lead to another file.
        for (const Path& link : resolve(*host_.files, target.str()).links) found.roots.insert(link);
    }
    for (const Path& root : found.roots) review_root(root, too_large_.contains(root));
    for (const auto& [root, may_have_moved] : found.deep_roots) review_root(root, !may_have_moved);
    return found.unsearched;
}

}  // namespace agentbox::quarantine
