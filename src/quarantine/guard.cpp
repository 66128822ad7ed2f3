#include "quarantine/guard.hpp"

#include "plan/git.hpp"
#include "plan/resolve.hpp"
#include "quarantine/config_merge.hpp"
#include "sys/error.hpp"
#include "sys/text.hpp"

namespace agentbox::quarantine {
namespace {

constexpr size_t most_remembered_bytes = size_t{32} << 20;

/// A paused rebase runs the commands in its list.
bool runs_a_command(std::string_view todo) {
    return any_of(split(todo, '\n'), [](std::string_view line) {
        return trim(line).starts_with('x') || trim(line).starts_with("exec");
    });
}

}  // namespace

Guard::Guard(const Host& host, const Plan& plan, FileTime start) : host_(host), plan_(plan), start_(start) {
    for (const Mount& mount : plan.mounts) {
        const bool is_read_only_grant = mount.kind == MountKind::bind && !mount.access.write;
        if (((mount.is_cover() && mount.kind != MountKind::pin) || is_read_only_grant) &&
            is_writable(mount.source))
            out_of_reach_.push_back(mount.source);
    }
    std::set<Path> roots(plan.watched.begin(), plan.watched.end());
    roots.insert(plan.guarded.begin(), plan.guarded.end());
    remember(roots);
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
    // project.
    const auto enters = [&](const std::string& folder) {
        return !is_out_of_reach(Path(folder)) && !folder.ends_with("/.git") &&
               !folder.ends_with("/.claude/worktrees");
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

void Guard::start_anew(FileTime start) {
    known_.clear();
    remember(Candidates(host_, plan_, FileTime::max()).roots);
    start_ = start;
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

std::vector<Path> Guard::review(FileTime settled, History& history, HeldWrites& held) {
    Candidates found(host_, plan_, start_);
    const auto review_file = [&](const Path& path, const Path& root, bool goes_by_time) {
        const Version now = read_version(path);
        const bool is_old = known_.contains(path) ? known_.at(path) == now
                                                  : goes_by_time && now.entry.status_changed < start_;
        if (is_old || now.entry.status_changed > settled) return;
        const bool is_in_git_folder = found.git_folders.contains(path.parent());
        const bool is_pointer =
            path == root &&
            (is_in_git_folder || contains(std::array{".git", "alternates", "git-rebase-todo"}, path.name()));
        if (is_in_git_folder && path.name().starts_with("config") && now.bytes &&
            !was_moved_here(path, now)) {
            review_config(path, now, held);
        } else if (is_pointer && !path.name().starts_with("config")
                       ? is_harmless_pointer(path, now, found)
                       : was_moved_here(path, now) || history.holds(path, now)) {
            // A pointer is looked at each time, since what it leads to can be swapped.
            if (!is_pointer) known_[path] = now;
        } else {
            take_back(path, root, {now}, held);
        }
    };
    for (const auto* roots : {&found.roots, &found.uninventoried}) {
        for (const Path& root : *roots) {
            const bool goes_by_time = roots == &found.uninventoried || too_large_.contains(root);
            const bool is_whole = for_each_file_in(root, [&](const Path& path) {
                try {
                    review_file(path, root, goes_by_time);
                } catch (const Error&) {
                    found.unsearched.push_back(path);
                }
            });
            if (!is_whole && !too_large_.contains(root)) found.unsearched.push_back(root);
        }
    }
    return found.unsearched;
}

}  // namespace agentbox::quarantine
