#include "workspace/live_follower.hpp"

#include <boost/range/adaptor/reversed.hpp>

#include "sys/text.hpp"
#include "workspace/live_index.hpp"
#include "workspace/relative_path.hpp"

namespace agentbox {
namespace {

// Every command waits for these looks, so both are bounded. What is passed over counts as changed.
constexpr uint64_t largest_compared = uint64_t{64} << 20;
constexpr size_t most_looks_in_old_folders = 500;
// File times come from a clock that lags by up to a tick.
constexpr auto clock_tick = std::chrono::milliseconds(20);

/// A folder's entries count by themselves.
bool is_unchanged(const Entry& now, const Entry& then) {
    if (now.is_folder()) return then.is_folder() && now.mode == then.mode;
    return now.looks_like(then) && now.inode == then.inode && now.status_changed == then.status_changed;
}

size_t digest_of(const Tree& tree, const std::string& path, const Entry& entry) {
    const Fd file = entry.is_file() ? tree.open_file(path) : Fd();
    return file ? std::hash<std::string>()(read_all(file.get(), largest_compared).value_or("")) : 0;
}

std::vector<std::string> names_in(const Tree& tree, const std::string& folder) {
    return tree.inspect(folder).is_folder() ? tree.list(folder).value_or(std::vector<std::string>())
                                            : std::vector<std::string>();
}

}  // namespace

OverlayFollower::OverlayFollower(LiveOverlay overlay, std::optional<std::string> index)
    : overlay_(std::move(overlay)), index_(std::move(index)) {}

void OverlayFollower::note_copies() {
    const FileTime start = std::chrono::system_clock::now();
    looks_ = 0;
    note_copies_in("", nullptr);
    noted_until_ = start - clock_tick;
}

void OverlayFollower::note_applied(const InUse& in_use) {
    note_copies_in("", &in_use);
}

void OverlayFollower::note_merged(const std::string& path, FileTime written) {
    const Entry ours = overlay_.upper().inspect(path);
    if (ours.is_file() && ours.modified == written && !overlay_.is_covered(path))
        copies_[path] = {ours, {}, digest_of(overlay_.upper(), path, ours)};
}

void OverlayFollower::note_copies_in(const std::string& folder, const InUse* after_apply) {
    const Tree upper = overlay_.upper();
    const auto is_new = [&](const Entry& entry) {
        return after_apply != nullptr || entry.status_changed >= noted_until_;
    };
    const Fd opened = upper.open(folder, O_RDONLY | O_DIRECTORY);
    if (!opened) return;
    const bool has_new_names = is_new(upper.inspect(folder));
    for (const DirEntry& entry : list_directory(opened.get())) {
        const bool is_folder = entry.kind == FileKind::directory;
        if (!is_folder && !has_new_names && ++looks_ > most_looks_in_old_folders) continue;
        const std::string path = relative::join(folder, entry.name);
        const Entry ours = upper.inspect(path);
        if ((!is_folder && !is_new(ours)) || is_too_deep(path) || overlay_.is_covered(path)) continue;
        const Entry theirs = overlay_.host().inspect(path);
        if (LiveOverlay::is_whiteout(ours)) {
            if (after_apply != nullptr && !theirs.exists() && !theirs.is_unreachable)
                overlay_.remove_whiteout(path);
            continue;
        }
        if (ours.is_folder() && theirs.is_folder()) {
            if (after_apply != nullptr && overlay_.is_opaque(path) && !after_apply->paths.contains(path) &&
                !hides_anything(path))
                overlay_.make_transparent(path);
            if (overlay_.is_opaque(path)) continue;
            note_copies_in(path, after_apply);
        }
        if (is_copy(path, ours, theirs)) {
            copies_[path] = {ours, theirs, digest_of(upper, path, ours)};
        } else if (path == index_ && is_refreshed_index(path, index_at_start_)) {
            copies_[path] = {ours, {}, digest_of(upper, path, ours)};  // outdated already
        }
    }
}

bool OverlayFollower::is_copy(const std::string& path, const Entry& ours, const Entry& theirs) const {
    if (!ours.exists() || ours.kind != theirs.kind || ours.size > largest_compared) return false;
    if (relative::name(path) == "index" && is_refreshed_index(path, overlay_.host().open_file(path)))
        return true;
    return (!ours.is_file() || overlay_.upper().open_file(path)) &&
           is_same({overlay_.upper(), path, ours}, {overlay_.host(), path, theirs});
}

bool OverlayFollower::is_refreshed_index(const std::string& path, const Fd& original) const {
    if (!original || lseek(original.get(), 0, SEEK_SET) < 0) return false;
    const auto ours = read_all(overlay_.upper().open_file(path).get(), largest_compared);
    const auto theirs = read_all(original.get(), largest_compared);
    return ours && theirs && stage_the_same(*ours, *theirs);
}

bool OverlayFollower::hides_anything(const std::string& folder) const {
    const auto names = overlay_.host().list(folder);
    return !names || is_too_deep(folder) || any_of(*names, [&](const std::string& name) {
        const std::string path = relative::join(folder, name);
        const Entry ours = overlay_.upper().inspect(path);
        return !ours.exists() ||
               (ours.is_folder() && overlay_.host().inspect(path).is_folder() && hides_anything(path));
    });
}

std::vector<std::string> OverlayFollower::catch_up(const InUse& in_use) {
    if (index_) index_at_start_ = overlay_.host().open_file(*index_);
    drop_outdated_copies(in_use);

    std::vector<std::string> stuck;
    std::erase_if(renewed_, [&](const auto& each) { return !in_use.paths.contains(each.first); });
    for (const std::string& path : in_use.paths) {
        const Entry theirs = overlay_.host().inspect(path);
        const auto [last, is_first] = renewed_.try_emplace(path);
        const bool is_news = std::exchange(last->second, theirs.status_changed) != theirs.status_changed;
        const auto holds_it = [&](const std::string& folder) { return relative::contains(folder, path); };
        if ((!is_news && !is_first) || overlay_.is_covered(path) || any_of(stuck, holds_it)) continue;
        if (!overlay_.view().inspect(path).is_folder()) {
            renew_file(path, theirs);
        } else if (!renew_folder(path)) {
            stuck.push_back(path);
        }
    }
    return stuck;
}

void OverlayFollower::drop_outdated_copies(const InUse& in_use) {
    std::vector<std::string> done;
    for (const auto& [path, copy] : boost::adaptors::reverse(copies_)) {  // a folder after its entries
        if (is_unchanged(overlay_.host().inspect(path), copy.host)) continue;
        const auto is_still_copy = [&, &path = path, &copy = copy] {
            const Entry now = overlay_.upper().inspect(path);
            return is_unchanged(now, copy.upper) && digest_of(overlay_.upper(), path, now) == copy.digest;
        };
        // A writer would lose what it has yet to write. Git never writes to an index once it has that name.
        const bool is_written = in_use.written.contains(path) && path != index_;
        const std::string folder = relative::parent(path);
        const bool would_vanish = !overlay_.is_merged(folder) && overlay_.host().inspect(path).exists();
        if (is_still_copy() && !is_written && !would_vanish) overlay_.forget(path);
        if (!is_still_copy()) done.push_back(path);
    }
    for (const std::string& path : done) copies_.erase(path);
}

/// False if the folder in use is no longer the one that the host has there.
bool OverlayFollower::renew_folder(const std::string& folder) const {
    const bool is_on_host = overlay_.host().inspect(folder).is_folder();
    if (!overlay_.upper().inspect(folder).exists() && !is_on_host) return false;
    for (std::string above = folder; !above.empty(); above = relative::parent(above)) {
        if (overlay_.upper().inspect(above).is_folder() && overlay_.is_opaque(above)) return true;
    }
    const auto is_in_step = [&] {
        std::vector<std::string> differing;
        std::ranges::set_symmetric_difference(names_in(overlay_.view(), folder),
                                              names_in(overlay_.host(), folder),
                                              std::back_inserter(differing));
        return !any_of(differing, [&](const std::string& name) {
            return !overlay_.upper().inspect(relative::join(folder, name)).exists();
        });
    };
    try {
        if (is_in_step()) return true;
        if (overlay_.is_merged(folder)) overlay_.renew_listing(folder);
        return is_in_step();
    } catch (const SystemError&) {
        return false;  // a folder that has been removed cannot be listed
    }
}

void OverlayFollower::renew_file(const std::string& path, const Entry& theirs) const {
    // The overlay passes on a file's inode number, which cannot be reused while the file is open.
    const Entry shown = overlay_.view().inspect(path);
    if (shown.exists() && shown.inode != theirs.inode && !theirs.is_unreachable &&
        !overlay_.upper().inspect(path).exists())
        overlay_.forget(path);
}

}  // namespace agentbox
