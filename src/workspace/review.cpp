#include "workspace/review.hpp"

#include <deque>

#include "plan/host_executed.hpp"
#include "plan/secret_files.hpp"
#include "sys/text.hpp"
#include "workspace/placeholder_search.hpp"
#include "workspace/relative_path.hpp"

namespace agentbox {
namespace {

std::string read_for_scan(const Content& content) {
    std::string start = content.read(sniffed_bytes);
    return is_binary(start) || start.size() == content.size ? start : content.read(most_scanned_bytes);
}

/// A copy of a mask has it, and so does a program that was built from one, anywhere in its bytes.
bool has_placeholder(const Content& content) {
    bool is_found = false;
    std::string window;
    content.for_each_block([&](std::string_view block) {
        window.erase(0, window.size() - std::min(window.size(), mask_placeholder.size())).append(block);
        is_found |=
            memmem(window.data(), window.size(), mask_placeholder.data(), mask_placeholder.size()) != nullptr;
    });
    return is_found;
}

/// Throws if that cannot be told.
bool has_packed_placeholder(TextParser& parser, const Content& content) {
    constexpr uint64_t largest = uint64_t{256} << 20;
    const std::string start = content.read(sniffed_bytes);
    constexpr size_t tar_mark_at = 257;
    const bool is_tar = start.find("ustar", tar_mark_at) == tar_mark_at;
    // A compressed file can be too short to have a NUL, and "BZh" alone can be text.
    if (!(is_tar || has_packed_data(start)) || (!is_binary(start) && valid_utf8(start) == start))
        return false;
    if (content.size > largest) fail("it is too large to search");
    return parser.finds_placeholder(content.read());
}

/// A paused rebase runs the commands in its list, and alternates bring in another repository's objects.
/// Grafts and replacements make one object pass for another.
bool steers_git(const std::string& path) {
    constexpr std::string_view steering[] = {"rebase-merge", "rebase-apply", "sequencer", "alternates",
                                             "grafts"};
    const std::vector<std::string_view> names = split(path, '/');
    const auto git = std::find(names.begin(), names.end(), ".git");
    const auto refs = std::find(git, names.end(), "refs");
    return std::any_of(git, refs, [&](auto name) { return contains(steering, name); }) ||
           (names.end() - refs > 2 && refs[1] == "replace");
}

class Reviewer {
public:
    Reviewer(const Changes& changes, const Destination& destination)
        : changes_(changes), destination_(destination) {}

    void add_hazards(const std::string& path, Change& change) {
        const Node& after = change.after;
        if (after.is_file() && (after.mode & (S_ISUID | S_ISGID)) != 0)
            change.concerns.insert(Concern::setuid);
        // An empty mask that has moved with its folder.
        const auto has_its_name = [&](const std::string& masked) {
            return relative::name(masked) == relative::name(path);
        };
        if (after.is_file() && after.size == 0 && any_of(destination_.masked, has_its_name))
            change.concerns.insert(Concern::masked);
        if (after.is_special()) change.concerns.insert(Concern::special_file);
        if (widening_of(change) != 0) change.concerns.insert(Concern::wider_mode);
        const bool is_elsewhere = destination_.has_git_folder_elsewhere && relative::contains(".git", path);
        if (after.is_symlink() && (is_elsewhere || !is_harmless_link(path, after.target)))
            change.concerns.insert(Concern::escaping_symlink);
        if (is_executed(path) || steers_git(path) || redirects_executed(path, change) ||
            is_in_disguised_git_folder(path))
            change.concerns.insert(Concern::host_executed);
    }

private:
    /// Since the user may apply only some changes, a link must be harmless with the host's links too.
    enum class View { all_applied, host_links_stay };

    Node node_at(const std::string& path, View view = View::all_applied) const {
        const auto change = changes_.find(path);
        if (change == changes_.end()) return destination_.tree ? destination_.tree->inspect(path) : Entry();
        const bool stays = view == View::host_links_stay && change->second.before.is_symlink();
        return stays ? change->second.before : change->second.after;
    }

    bool is_executed(const std::string& path) const { return destination_.is_executed(path); }

    /// A symlink in place of a folder above an executed path would swap what is executed.
    bool redirects_executed(const std::string& path, const Change& change) const {
        return change.after.is_symlink() &&
               any_of(destination_.also_executed,
                      [&](const std::string& executed) { return relative::contains(path, executed); });
    }

    /// Git takes any folder with these entries for a repository, and obeys its configuration there.
    bool is_in_disguised_git_folder(const std::string& path) const {
        constexpr std::string_view marks[] = {"HEAD", "objects", "refs"};
        std::string folder;
        for (const std::string_view name : split(path, '/')) {
            if (name == ".git") return false;  // is_host_executed knows these
            const std::string here = relative::join(folder, name);
            const auto has = [&](std::string_view entry) {
                return node_at(relative::join(folder, entry)).exists();
            };
            const auto change = changes_.find(here);
            const bool is_new_mark =
                contains(marks, name) && change != changes_.end() && !change->second.before.exists();
            if ((is_new_mark || contains(host_executed_git_names(), name)) && has("HEAD") &&
                (has("commondir") || (has("objects") && has("refs"))))
                return true;
            folder = here;
        }
        return false;
    }

    bool is_harmless_link(const std::string& path, const std::string& target) {
        return !any_of(std::array{View::all_applied, View::host_links_stay}, [&](View view) {
            const std::optional<std::string> end = resolve(relative::parent(path), target, view);
            const auto masks_end = [&](const std::string& masked) {
                return relative::contains(masked, *end);
            };
            return !end || is_executed(*end) || any_of(destination_.masked, masks_end);
        });
    }

    /// Where a link in `folder` ends, or nothing if it leaves the destination or might come to.
    std::optional<std::string> resolve(std::string current, const std::string& target, View view) {
        constexpr int most_steps = 256;
        std::deque<std::string> ahead;
        if (!follow(current, target, ahead)) return std::nullopt;
        for (int steps = 0; !ahead.empty(); ++steps) {
            const std::string next = relative::join(current, ahead.front());
            if (steps == most_steps || is_too_deep(next) || ahead.front().size() > NAME_MAX ||
                --steps_left_ < 0)
                return std::nullopt;
            ahead.pop_front();
            const Node node = node_at(next, view);
            if (!node.is_symlink()) {
                current = next;
            } else if (!follow(current, node.target, ahead)) {
                return std::nullopt;
            }
        }
        return current;
    }

    /// Moves `folder` to where the target's names start, and puts those in front of `ahead`.
    bool follow(std::string& folder, std::string_view target, std::deque<std::string>& ahead) const {
        if (target.starts_with('/')) {
            if (!relative::contains(destination_.path.str(), target)) return false;
            target.remove_prefix(destination_.path.str().size());
            folder.clear();
        }
        std::vector<std::string> names;
        for (const std::string_view name : split(target, '/')) {
            if (name == "..") {
                // After a name, ".." leads wherever that name is later made to point.
                if (folder.empty() || !names.empty()) return false;
                folder = relative::parent(folder);
            } else if (name != ".") {
                names.emplace_back(name);
            }
        }
        ahead.insert(ahead.begin(), names.begin(), names.end());
        return true;
    }

    const Changes& changes_;
    const Destination& destination_;
    int64_t steps_left_ = 4'000'000;  ///< for all links together, which could be shaped to keep us walking
};

/// Holes count in full, and so does each hard link: both cost the sandbox nothing, and the host all.
void leave_out_what_does_not_fit(Changes& changes, const Destination& destination, uint64_t room) {
    std::vector<Changes::value_type*> files;
    uint64_t total = 0;
    for (Changes::value_type& entry : changes) {
        if (!entry.second.after.is_file() || entry.second.is_left_out()) continue;
        files.push_back(&entry);
        total += std::min(entry.second.after.size, UINT64_MAX - total);
    }
    if (total <= room) return;
    std::ranges::stable_sort(files, {}, [](const auto* entry) { return entry->second.after.size; });
    if (destination.is_build_product)
        std::stable_partition(files.begin(), files.end(),
                              [&](const auto* entry) { return !destination.is_build_product(entry->first); });
    for (Changes::value_type* entry : files) {
        Change& change = entry->second;
        if (change.after.size > room) {
            change.concerns.insert(Concern::too_large);
        } else {
            room -= change.after.size;
        }
    }
}

void hold_if_deletion(Change& change) {
    if (!change.before.is_file() || change.after.is_file()) return;
    change.concerns.insert(Concern::last_copy);
    change.held = true;
}

/// Git deletes the files of the branches that it packs, so without the packed list they would be lost.
void hold_packed_branches(Changes& changes) {
    for (const auto& [path, list] : changes) {
        if (!list.held || relative::name(path) != "packed-refs") continue;
        const std::string refs = relative::join(relative::parent(path), "refs") + '/';
        for (auto ref = changes.lower_bound(refs); ref != changes.end() && ref->first.starts_with(refs);
             ++ref)
            hold_if_deletion(ref->second);
    }
}

}  // namespace

bool Destination::is_executed(const std::string& relative_path) const {
    return is_host_executed(relative::join(place_in_project, relative_path)) ||
           any_of(also_executed,
                  [&](const std::string& executed) { return relative::contains(executed, relative_path); });
}

void hold_deletions(Changes& changes) {
    for (auto& [path, change] : changes) hold_if_deletion(change);
}

std::set<Concern> scan_change(TextParser& parser, const std::string& path, const Change& change,
                              const Content& before, const Content& after, bool had_masks) {
    bool has_new_placeholder = has_placeholder(after);
    std::string old_bytes;
    try {
        has_new_placeholder = has_new_placeholder && !has_placeholder(before);
        old_bytes = read_for_scan(before);
    } catch (const SystemError&) {
        old_bytes.clear();  // it is being rewritten on the host, so everything counts as new
    }
    std::set<Concern> concerns =
        parser.scan(relative::name(path), {change.before, old_bytes}, {change.after, read_for_scan(after)});
    if (has_new_placeholder) concerns.insert(Concern::masked);
    try {
        if (had_masks && !has_new_placeholder && has_packed_placeholder(parser, after) &&
            !has_packed_placeholder(parser, before))
            concerns.insert(Concern::masked);
    } catch (const Error&) {
        concerns.insert(Concern::scan_failed);
    }
    return concerns;
}

bool must_hold(const Change& change, const ChangesPolicy& policy) {
    return !change.concerns.empty() && (policy.hold_findings || !is_from_scan(*change.concerns.begin()));
}

void review(Changes& changes, const OpenChangedFile& open_changed, const Destination& destination,
            const ChangesPolicy& policy) {
    Reviewer reviewer(changes, destination);
    TextParser parser;
    if (policy.max_size) leave_out_what_does_not_fit(changes, destination, policy.max_size->count);
    for (auto& [path, change] : changes) {
        reviewer.add_hazards(path, change);
        if (change.after.is_file() && !change.is_left_out()) {
            const Fd file = open_changed(path);
            const Fd old = change.original           ? memory_file(*change.original)
                           : change.before.is_file() ? destination.tree->open_file(path)
                                                     : Fd();
            change.concerns.merge(scan_change(parser, path, change,
                                              {old.get(), 0, old ? change.before.size : 0},
                                              {file.get(), 0, change.after.size}, destination.had_masks));
        }
        change.held = must_hold(change, policy);
    }
    hold_packed_branches(changes);
    if (any_of(changes, [](const Changes::value_type& entry) { return entry.second.is_left_out(); }))
        hold_deletions(changes);
}

}  // namespace agentbox
