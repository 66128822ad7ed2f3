#include "workspace/apply.hpp"

#include <sys/resource.h>

#include "core/base/error.hpp"
#include "workspace/attributes.hpp"
#include "workspace/relative_path.hpp"

namespace agentbox {
namespace {

mode_t type_bits(NodeKind special) {
    switch (special) {
        case NodeKind::fifo: return S_IFIFO;
        case NodeKind::socket: return S_IFSOCK;
        case NodeKind::character_device: return S_IFCHR;
        default: return S_IFBLK;
    }
}

/// Raises our limit on open files, and gives the number that can be spared.
rlim_t spare_descriptors() {
    rlimit files{};
    check(getrlimit(RLIMIT_NOFILE, &files), "read the limit on", "open files");
    files.rlim_cur = files.rlim_max;
    return setrlimit(RLIMIT_NOFILE, &files) == 0 ? files.rlim_max / 2 : 0;
}

/// A change that is still to be made.
struct Step {
    const Change& change;
    Entry found;         ///< at its path, when it was checked
    std::string staged;  ///< the path of its new version, until that is renamed
    Fd unnamed;          ///< or else that version, which then vanishes if we are killed

    bool only_sets_mode() const { return found.is_folder() && change.after.is_folder(); }
    /// A rename replaces any other kind in one move.
    bool needs_removal() const {
        return found.exists() && (!change.after.exists() || found.is_folder() != change.after.is_folder());
    }
};

class Applier {
public:
    Applier(ContentSource& source, const Tree& destination, Journal& journal)
        : source_(source),
          destination_(destination),
          journal_(journal),
          unnamed_left_(journal.is_on_disk() ? 0 : spare_descriptors()) {}

    std::vector<Conflict> run(const Changes& changes) {
        for (const auto& [path, change] : changes) plan_step(path, change);
        for (const auto& [path, step] : steps_) {
            if (step.found.is_folder() && step.needs_removal()) require_emptied(path, changes);
        }
        if (conflicts_.empty()) carry_out();
        journal_.settle();
        return conflicts_;
    }

private:
    Entry inspect(const std::string& path) {
        Entry entry = destination_.inspect(path);
        if (entry.is_unreachable) {
            journal_.open_up(relative::parent(path), S_IXUSR);
            entry = destination_.inspect(path);
        }
        if (entry.is_unreachable) throw SystemError("look at", EACCES, path);
        if (entry.is_folder()) entry.mode = journal_.promised_mode(path).value_or(entry.mode);
        return entry;
    }

    bool has_content(const std::string& path, const Entry& found, const Node& node, bool if_unknown) {
        if (!found.has_shape_of(node)) return false;
        if (!node.is_file()) return true;
        const Fd file = destination_.open_file(path);
        if (!file && errno != EACCES) throw SystemError("read", errno, path);
        const std::optional<Content> content = source_.content_of(path, node);
        return file && content ? content->equals({file.get(), 0, found.size}) : if_unknown;
    }

    bool is_done(const std::string& path, const Entry& found, const Change& change) {
        if (change.makes_folder() && found.is_folder()) return true;
        // A file that its mode keeps us from reading is the new one, unless it looks like the old one.
        return has_content(path, found, change.after, !found.looks_like(change.before));
    }

    bool is_as_before(const std::string& path, const Entry& found, const Change& change) {
        if (change.removes_folder() && found.is_folder()) return true;
        if (!found.exists() && (change.makes_folder() || change.removes_folder())) return true;  // halfway
        return has_content(path, found, change.before, found.looks_like(change.before));
    }

    void plan_step(const std::string& path, const Change& change) {
        const Entry found = inspect(path);
        if (is_done(path, found, change)) return;
        const std::string folder = relative::parent(path);
        if (change.host_changed) {
            conflicts_.push_back({path, "it changed on the host during the run"});
        } else if (!is_as_before(path, found, change)) {
            conflicts_.push_back({path, "it has changed on the host since the run"});
        } else if (!found.exists() && !steps_.contains(folder) && !inspect(folder).is_folder()) {
            conflicts_.push_back({path, "its folder is gone from the host, or has become a symlink or file"});
        } else {
            steps_.emplace(path, Step{change, found});
        }
    }

    void require_emptied(const std::string& folder, const Changes& changes) {
        journal_.open_up(folder, S_IRUSR | S_IXUSR);
        const auto names = destination_.list(folder);
        if (!names) throw SystemError("list the folder", EACCES, folder);
        for (const std::string& name : *names) {
            const std::string path = relative::join(folder, name);
            if (!changes.contains(path))
                conflicts_.push_back({path, "it is in a folder that would be removed"});
        }
    }

    /// With no journal on the disk, nobody would remove a staged name after a kill, so names come last.
    bool is_staged_early(const Node& node) const {
        return journal_.is_on_disk() ? node.exists() && !node.is_folder() : node.is_file();
    }

    void carry_out() {
        for (auto& [path, step] : steps_) {
            if (is_staged_early(step.change.after)) stage(path, step);
        }
        flusher_.finish();
        for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {  // contents before folders
            if (step->second.needs_removal()) remove(step->first, step->second);
        }
        for (auto& [path, step] : steps_) {
            if (step.only_sets_mode()) {
                set_folder_mode(path, step.change.after.mode);
            } else if (step.change.after.exists()) {
                if (!is_staged_early(step.change.after)) stage(path, step);
                install(path, step);
            }
        }
        // The caller forgets the changes next, so they must be on the disk by then.
        for (const std::string& path : written_folders_) {
            if (const Fd folder = destination_.open(path, O_RDONLY | O_DIRECTORY)) flusher_.add(folder.get());
        }
        flusher_.finish();
    }

    Fd open_for_writing(const std::string& folder) {
        if (written_folders_.insert(folder).second) journal_.open_up(folder, S_IRWXU);
        Fd handle = destination_.open(folder, O_PATH | O_DIRECTORY);
        check(handle.get(), "open the folder", folder);
        return handle;
    }

    /// Makes the new version in the nearest folder that exists, which is on the right filesystem.
    void stage(const std::string& path, Step& step) {
        const Node& node = step.change.after;
        std::string nearest = relative::parent(path);
        while (!nearest.empty() && !inspect(nearest).is_folder()) nearest = relative::parent(nearest);
        const Fd folder = open_for_writing(nearest);
        step.staged = journal_.reserve_name(nearest);
        const std::string name = relative::name(step.staged);
        if (stage_as_link(folder, path, step)) return;

        // Not every filesystem has such files.
        Fd made = node.is_file() && step.found.link_count < 2 && unnamed_left_ > 0
                      ? open_at(folder.get(), ".", O_WRONLY | O_TMPFILE, S_IRUSR | S_IWUSR)
                      : Fd();
        const bool is_unnamed = static_cast<bool>(made);
        if (!node.is_file()) made = make_other(folder, name, path, node);
        if (!made) made = open_at(folder.get(), name, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
        check(made.get(), "write", path);
        if (node.is_file()) fill(made, path, node);
        if (step.found.exists()) {
            set_owner(made, step.found.owner, path);
        } else if (geteuid() == 0) {
            set_owner(made, inspect(nearest).owner, path);
        }
        if (node.is_symlink()) return;
        if (node.is_file() && step.found.is_file())
            carry_attributes(destination_.open(path, O_PATH), made, path);
        mode_t mode = node.mode;
        if (node.is_folder() && (mode & S_IRWXU) != S_IRWXU) {
            journal_.promise_mode(path, mode);
            mode |= S_IRWXU;
        }
        check(chmod(descriptor_path(made.get()).c_str(), mode), "set the mode of", path);
        if (node.is_file()) flusher_.add(made.get());
        if (!is_unnamed) return;
        step.unnamed = std::move(made);
        --unnamed_left_;
    }

    /// Names of one file that all get the same new content stay one file. Any other name keeps the old
    /// content, since it may lie outside the destination.
    bool stage_as_link(const Fd& folder, const std::string& path, const Step& step) {
        const Node& node = step.change.after;
        if (!node.is_file() || !step.found.is_file() || step.found.link_count < 2) return false;
        const auto [first, is_first] =
            staged_links_.try_emplace({step.found.filesystem, step.found.inode}, step.staged);
        if (is_first || !inspect(first->second).has_shape_of(node)) return false;
        const Fd staged = destination_.open_file(first->second);
        const std::optional<Content> content = source_.content_of(path, node);
        if (!staged || !content || !content->equals({staged.get(), 0, node.size})) return false;
        const Fd from = open_for_writing(relative::parent(first->second));
        check(linkat(from.get(), relative::name(first->second).c_str(), folder.get(),
                     relative::name(step.staged).c_str(), 0),
              "link", path);
        return true;
    }

    void fill(const Fd& file, const std::string& path, const Node& node) {
        const std::optional<Content> content = source_.content_of(path, node);
        if (!content) fail("the content of {} is missing", path);
        if (!content->copy_to(file.get(), 0)) throw SystemError("write", errno, path);
    }

    static Fd make_other(const Fd& folder, const std::string& name, const std::string& path,
                         const Node& node) {
        if (node.is_folder()) {
            check(mkdirat(folder.get(), name.c_str(), S_IRWXU), "create the folder", path);
        } else if (node.is_symlink()) {
            check(symlinkat(node.target.c_str(), folder.get(), name.c_str()), "create the symlink", path);
        } else {
            check(mknodat(folder.get(), name.c_str(), type_bits(node.kind), node.device), "create", path);
        }
        Fd made = open_without_symlinks(folder.get(), name, O_PATH | (node.is_symlink() ? O_NOFOLLOW : 0));
        check(made.get(), "open", path);
        return made;
    }

    /// Staging takes time, in which the user may have saved a file.
    void require_unchanged(const std::string& path, const Entry& found) {
        const Entry now = inspect(path);
        if (now.inode != found.inode || !now.looks_like(found))
            fail("{} changed on the host while changes were being applied", path);
    }

    void remove(const std::string& path, const Step& step) {
        const Fd folder = open_for_writing(relative::parent(path));
        require_unchanged(path, step.found);
        check(unlinkat(folder.get(), relative::name(path).c_str(), step.found.is_folder() ? AT_REMOVEDIR : 0),
              "remove", path);
    }

    void install(const std::string& path, const Step& step) {
        const Fd from = open_for_writing(relative::parent(step.staged));
        const Fd to = open_for_writing(relative::parent(path));
        require_unchanged(path, step.needs_removal() ? Entry() : step.found);
        if (step.unnamed) {
            // A link cannot replace a file.
            const bool replaces = step.found.exists() && !step.needs_removal();
            check(linkat(AT_FDCWD, descriptor_path(step.unnamed.get()).c_str(), (replaces ? from : to).get(),
                         relative::name(replaces ? step.staged : path).c_str(), AT_SYMLINK_FOLLOW),
                  "put in place", path);
            if (!replaces) return;
        }
        check(
            renameat(from.get(), relative::name(step.staged).c_str(), to.get(), relative::name(path).c_str()),
            "put in place", path);
    }

    void set_folder_mode(const std::string& path, mode_t mode) {
        const Fd folder = destination_.open(path, O_PATH | O_DIRECTORY);
        check(folder.get(), "open the folder", path);
        if ((mode & S_IRWXU) != S_IRWXU || journal_.promised_mode(path)) journal_.promise_mode(path, mode);
        check(chmod(descriptor_path(folder.get()).c_str(), mode | S_IRWXU), "set the mode of", path);
    }

    ContentSource& source_;
    const Tree& destination_;
    Journal& journal_;
    rlim_t unnamed_left_;
    std::map<std::string, Step> steps_;
    std::vector<Conflict> conflicts_;
    std::map<std::pair<dev_t, ino_t>, std::string> staged_links_;  ///< by the file that they replace
    std::set<std::string> written_folders_;
    Flusher flusher_;
};

}  // namespace

std::vector<Conflict> apply_changes(const Changes& changes, ContentSource& source, const Tree& destination,
                                    Journal& journal) {
    return Applier(source, destination, journal).run(changes);
}

void set_owner(const Fd& file, Owner owner, const std::string& path) {
    if (fchownat(file.get(), "", owner.uid, owner.gid, AT_EMPTY_PATH) < 0 && errno != EPERM &&
        errno != EINVAL)
        throw SystemError("set the owner of", errno, path);
}

std::vector<std::string> describe_conflicts(const std::vector<Conflict>& conflicts) {
    constexpr size_t most_named = 100;
    std::vector<std::string> lines;
    for (size_t i = 0; i < std::min(conflicts.size(), most_named); ++i)
        lines.push_back(fmt::format("conflict at {}: {}", conflicts[i].path, conflicts[i].reason));
    if (conflicts.size() > most_named)
        lines.push_back(fmt::format("{} more conflicts", conflicts.size() - most_named));
    return lines;
}

}  // namespace agentbox
