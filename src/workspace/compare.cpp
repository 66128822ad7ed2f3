#include "workspace/compare.hpp"

#include "sys/text.hpp"
#include "workspace/content.hpp"
#include "workspace/relative_path.hpp"

namespace agentbox {
namespace {

bool is_whiteout(const Node& node) {
    return node.kind == NodeKind::character_device && node.device == 0;
}

// Only the kernel writes these attributes: the overlay refuses them from the command, or stores them escaped.
bool hides_lower_folder(const Tree& upper, const std::string& path) {
    return upper.attribute(path, "user.overlay.opaque") == "y";
}
bool was_copied_up(const Tree& upper, const std::string& path) {
    return upper.attribute(path, "user.overlay.origin").has_value();
}

std::vector<std::string> names_in(const Tree& tree, const std::string& folder) {
    return tree.list(folder).value_or(std::vector<std::string>());
}

/// A copy has no setuid, setgid or sticky bits.
Entry as_copied(Entry entry) {
    entry.mode &= ACCESSPERMS;
    return entry;
}

class Comparer {
public:
    explicit Comparer(const Comparison& comparison)
        : given_(comparison), is_upper_layer_(comparison.layout == Comparison::Layout::upper_layer) {}

    Differences run() {
        const mode_t mode = given_.snapshot != nullptr ? given_.host->inspect("").mode : 0;
        compare_folder("",
                       {.is_on_host = given_.host != nullptr, .is_whole = !is_upper_layer_, .mode = mode});
        if (is_upper_layer_) {
            record_deletions_of_applied();
            mark_deleted_on_host();
        }
        return std::move(found_);
    }

private:
    /// What a folder passes on to its entries.
    struct Folder {
        bool is_on_host = false;
        bool is_whole = false;   ///< what it lacks is gone, rather than left to the layer below
        bool was_moved = false;  ///< on the host, during the run
        mode_t mode = 0;
    };

    void compare_folder(const std::string& path, Folder folder) {
        const auto names = given_.sandbox.list(path);
        if (!names) throw SystemError("list the sandbox's folder", EACCES, path);
        for (const std::string& name : *names) compare_entry(relative::join(path, name), folder);
        if (!folder.is_on_host || !folder.is_whole) return;
        for (const std::string& name : names_in(*given_.host, path)) {
            const std::string missing = relative::join(path, name);
            if (!std::binary_search(names->begin(), names->end(), name) && was_shown(missing))
                record_deletion(missing, folder.was_moved);
        }
    }

    void compare_entry(const std::string& path, Folder parent) {
        if (!found_.is_complete || given_.excluded.contains(path)) return;
        Entry ours = given_.sandbox.inspect(path);
        if (is_upper_layer_ && is_whiteout(ours)) {
            if (parent.is_on_host) record_deletion(path, parent.was_moved);
            return;
        }
        const Entry theirs = parent.is_on_host ? given_.host->inspect(path) : Entry();
        if (given_.snapshot != nullptr) ours.mode |= bits_lost_in_copy(path, ours, theirs, parent);
        Change change{theirs, ours, parent.was_moved || changed_on_host(path, theirs)};
        if (is_too_deep(path)) {
            change.concerns.insert(Concern::too_deep);
            record(path, change);
            return;
        }
        const size_t found_before = found_.changes.size();
        if (ours.is_folder()) {
            const bool is_whole =
                parent.is_whole || (theirs.is_folder() && hides_lower_folder(given_.sandbox, path));
            compare_folder(
                path, {theirs.is_folder(), is_whole, parent.was_moved || was_moved(path, theirs), ours.mode});
        } else if (theirs.is_folder() && !is_untouched_copy(path, ours)) {
            record_deletions_in(path, change.host_changed);
        }
        const bool has_changes_below = found_.changes.size() > found_before;
        const bool is_made_for_mount = change.makes_folder() && !has_changes_below && leads_to_excluded(path);
        const bool is_hosts_doing = change.host_changed && is_untouched_copy(path, ours);
        if (!is_made_for_mount && !is_hosts_doing && differs(path, ours, theirs)) record(path, change);
    }

    /// What the entry's mode would have besides, had the command run on the host.
    mode_t bits_lost_in_copy(const std::string& path, const Entry& ours, const Entry& theirs,
                             Folder parent) const {
        if (ours.is_folder()) return theirs.is_folder() ? theirs.mode & ~ACCESSPERMS : parent.mode & S_ISGID;
        const mode_t lost = theirs.mode & ~ACCESSPERMS;
        return lost != 0 && !differs(path, ours, as_copied(theirs)) ? lost : 0;  // a write clears a file's
    }

    bool differs(const std::string& path, const Entry& ours, const Entry& theirs) const {
        // This can only be guessed. An apply looks again, and finds a conflict if the guess was wrong.
        if (theirs.is_unreachable) return is_upper_layer_ || ours.modified >= given_.started;
        return !theirs.exists() || !is_same({given_.sandbox, path, ours}, {*given_.host, path, theirs});
    }

    /// Returns whether the path can go: a folder that holds a masked file stays.
    bool record_deletion(const std::string& path, bool was_moved_above) {
        if (!found_.is_complete || given_.excluded.contains(path)) return false;
        const Entry theirs = given_.host->inspect(path);
        if (!theirs.exists()) return true;
        // Deleted once, and since made anew on the host.
        if (const AppliedPath* last = applied(path); last != nullptr && !last->sandbox.exists()) return false;
        Change change{theirs, {}, was_moved_above || changed_on_host(path, theirs)};
        if (is_too_deep(path)) {
            change.concerns.insert(Concern::too_deep);
        } else if (theirs.is_folder() && !record_deletions_in(path, change.host_changed)) {
            return false;
        }
        record(path, change);
        return true;
    }

    bool record_deletions_in(const std::string& folder, bool was_moved_above) {
        bool is_emptied = true;
        for (const std::string& name : names_in(*given_.host, folder)) {
            if (!record_deletion(relative::join(folder, name), was_moved_above)) is_emptied = false;
        }
        return is_emptied;
    }

    /// The overlay leaves no whiteout in a folder that the host did not have when it was made.
    void record_deletions_of_applied() {
        for (const auto& [path, last] : given_.applied.paths) {
            if (last.sandbox.exists() && !found_.changes.contains(path) &&
                !given_.sandbox.inspect(path).exists())
                record_deletion(path, false);
        }
    }

    /// What came up from the host's layer and is not there now, the host has deleted during the run. But a
    /// file may also have been renamed, and that cannot be ruled out once the command has deleted one.
    void mark_deleted_on_host() {
        const bool may_have_renamed = any_of(found_.changes, [](const Changes::value_type& entry) {
            return entry.second.before.is_file() && !entry.second.after.is_file();
        });
        for (auto& [path, change] : found_.changes) {
            if (change.before.exists() ||
                !(change.after.is_folder() || (change.after.is_file() && !may_have_renamed)))
                continue;
            const std::string folder = relative::parent(path);
            if (found_.changes.contains(folder) && found_.changes.at(folder).makes_folder()) continue;
            if (given_.host->inspect(folder).status_changed >= given_.started &&
                was_copied_up(given_.sandbox, path))
                change.host_changed = true;
        }
    }

    void record(const std::string& path, const Change& change) {
        weight_ += weight_of(path, change.after);
        if (weight_ <= given_.most_changes) {
            found_.changes.emplace(path, change);
        } else {
            found_.is_complete = false;
        }
    }

    const AppliedPath* applied(const std::string& path) const {
        const auto found = given_.applied.paths.find(path);
        return found == given_.applied.paths.end() ? nullptr : &found->second;
    }

    const Entry* original(const std::string& path) const {
        if (given_.snapshot == nullptr) return nullptr;
        const auto found = given_.snapshot->entries.find(path);
        return found == given_.snapshot->entries.end() ? nullptr : &found->second;
    }

    /// Whether the command could see the host's file, and so can have deleted it.
    bool was_shown(const std::string& path) const {
        if (given_.snapshot == nullptr || applied(path) != nullptr) return true;
        const Entry* entry = original(path);
        if (entry == nullptr || entry->is_special() || given_.snapshot->closed.contains(path)) return false;
        if (entry->is_file()) return static_cast<bool>(given_.host->open_file(path));
        return !entry->is_folder() || given_.host->open(path, O_RDONLY | O_DIRECTORY);
    }

    bool is_untouched_copy(const std::string& path, const Entry& ours) const {
        if (const AppliedPath* last = applied(path)) return ours.looks_like(last->sandbox);
        const Entry* entry = original(path);
        return entry != nullptr && as_copied(ours).looks_like(as_copied(*entry));
    }

    bool changed_on_host(const std::string& path, const Entry& theirs) const {
        if (const AppliedPath* last = applied(path)) {
            return theirs.inode != last->host.inode || !theirs.looks_like(last->host) ||
                   (!theirs.is_folder() && theirs.status_changed != last->host.status_changed);
        }
        if (given_.snapshot != nullptr) {
            const Entry* entry = original(path);
            if (entry == nullptr) return theirs.exists();
            if (!theirs.looks_like(*entry)) return true;
        }
        if (theirs.is_folder()) return was_moved(path, theirs);
        return theirs.exists() && theirs.status_changed >= given_.started;
    }

    /// A folder that is moved into place brings files with old times.
    bool was_moved(const std::string& path, const Entry& theirs) const {
        if (!theirs.is_folder() || theirs.status_changed < given_.started) return false;
        if (const auto written = given_.applied.folders.find(path); written != given_.applied.folders.end())
            return written->second != theirs.inode;
        if (const Entry* entry = original(path)) return entry->inode != theirs.inode;
        return theirs.status_changed != theirs.modified;  // a new entry sets both; a rename or chmod only one
    }

    bool leads_to_excluded(const std::string& folder) const {
        const auto first_below = given_.excluded.lower_bound(folder + '/');
        return first_below != given_.excluded.end() && relative::contains(folder, *first_below);
    }

    const Comparison& given_;
    bool is_upper_layer_;
    Differences found_;
    uint64_t weight_ = 0;
};

}  // namespace

bool is_same(const EntryInTree& sandbox, const EntryInTree& host) {
    if (!sandbox.entry.has_shape_of(host.entry)) return false;
    const uint64_t size = sandbox.entry.size;
    if (size == 0) return true;
    const Fd ours = sandbox.tree.open_file(sandbox.path);
    check(ours.get(), "read the sandbox's file", sandbox.path);
    const Fd theirs = host.tree.open_file(host.path);
    if (!theirs) return sandbox.entry.looks_like(host.entry);  // times are all that there is to go by
    return Content{ours.get(), 0, size}.equals({theirs.get(), 0, size});
}

Differences compare(const Comparison& comparison) {
    return Comparer(comparison).run();
}

}  // namespace agentbox
