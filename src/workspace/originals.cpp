#include "workspace/originals.hpp"

#include <sys/inotify.h>

#include "sys/text.hpp"
#include "workspace/relative_path.hpp"
#include "workspace/sources.hpp"

namespace agentbox {
namespace {

constexpr uint64_t largest_saved = uint64_t{8} << 20;
constexpr size_t most_folders = 20'000;
constexpr size_t most_watched = 1000;  // the user's editor draws on the same allowance
// File times come from a clock that lags by up to a tick.
constexpr auto clock_tick = std::chrono::milliseconds(20);

bool is_same_version(const Entry& now, const Entry& then) {
    return now.looks_like(then) && now.inode == then.inode && now.status_changed == then.status_changed;
}

bool is_worth_noting(const std::string& path) {
    return !contains(split(path, '/'), ".git") && !Sources::is_named_like_product(path);
}

}  // namespace

Originals::Originals(Tree upper, Tree host, const Excluded& covered, FileTime started)
    : upper_(upper), host_(host), covered_(covered), command_began_(started), folders_{{"", {}}} {}

void Originals::save_all(const Snapshot& snapshot) {
    std::vector<std::pair<uint64_t, std::string>> files;
    for (const auto& [path, entry] : snapshot.entries) {
        if (entry.is_file() && !snapshot.closed.contains(path) && is_worth_noting(path))
            files.emplace_back(entry.size, path);
    }
    std::ranges::sort(files);
    for (const auto& [size, path] : files) {
        if (size <= room_)
            folders_[relative::parent(path)].originals.emplace(relative::name(path), save(path));
    }
}

bool Originals::list_host() {
    constexpr size_t most_files = 500'000;
    auto& [unlisted, folders, files] = host_names_;
    // The first slice is on the path of every run.
    for (int64_t slice = folders.empty() ? 500 : 20'000;
         slice > 0 && !unlisted.empty() && files.size() < most_files; unlisted.pop_front()) {
        const std::string folder = unlisted.front();
        const Fd opened = host_.open(folder, O_RDONLY | O_DIRECTORY);
        struct stat status {};
        if (!opened || fstat(opened.get(), &status) < 0) continue;
        folders.emplace(folder, status.st_ino);
        constexpr int cost_of_folder = 10;
        slice -= cost_of_folder;
        try {
            for (const DirEntry& entry : list_directory(opened.get())) {
                --slice;
                const std::string path = relative::join(folder, entry.name);
                if (entry.kind != FileKind::directory) {
                    files.insert(std::hash<std::string>()(path));
                } else if (is_worth_noting(entry.name) && !is_too_deep(path) &&
                           folders.size() + unlisted.size() < most_folders) {
                    unlisted.push_back(path);
                }
            }
        } catch (const SystemError&) {
            continue;  // the host is removing it
        }
    }
    return !unlisted.empty() && files.size() < most_files;
}

void Originals::listen() {
    events_ = Fd(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
}

void Originals::catch_up() {
    for (std::array<char, 4096> events; events_ && read(events_.get(), events.data(), events.size()) > 0;) {
    }
    // A folder that a listing adds sorts after its parent, and so is reached too.
    for (auto each = folders_.begin(); each != folders_.end();) {
        auto& [path, folder] = *each;
        try {
            const Entry entry = upper_.inspect(path);
            if (!entry.is_folder() && !entry.is_unreachable) {
                for (const auto& [name, original] : folder.originals) release(original);
                each = folders_.erase(each);
                continue;
            }
            if (!folder.listed || entry.status_changed >= *folder.listed - clock_tick) list(path, folder);
        } catch (const SystemError&) {
            folder.listed.reset();  // what is not saved counts as a conflict if the host changes it
        }
        ++each;
    }
}

void Originals::list(const std::string& path, Folder& folder) {
    const Fd opened = upper_.open(path, O_RDONLY | O_DIRECTORY);
    check(opened.get(), "list the sandbox's folder", path);
    if (events_ && !folder.listed && folders_.size() <= most_watched)
        inotify_add_watch(events_.get(), descriptor_path(opened.get()).c_str(), IN_CREATE | IN_MOVED_TO);
    folder.listed = std::chrono::system_clock::now();
    const bool is_steady = !was_moved(path);
    const bool is_another = was_swapped(path);
    std::map<std::string, Original> present;
    for (const DirEntry& entry : list_directory(opened.get())) {
        const std::string below = relative::join(path, entry.name);
        if (covered_.contains(below) || is_too_deep(below)) continue;
        if (entry.kind == FileKind::directory) {
            if (!folders_.contains(below) && folders_.size() < most_folders &&
                host_.inspect(below).is_folder())
                folders_.try_emplace(below);
        } else if (folder.originals.contains(entry.name)) {
            present.insert(folder.originals.extract(entry.name));
        } else if (is_another || (host_names_.files.contains(std::hash<std::string>()(below)) &&
                                  !host_.inspect(below).exists())) {
            present.emplace(entry.name, Original{.was_lost = true});
        } else {
            present.emplace(entry.name, is_steady ? save(below) : Original());
        }
    }
    for (const auto& [name, original] : std::exchange(folder.originals, std::move(present)))
        release(original);
}

/// A folder that is moved into place brings files with old times. A new entry sets both of its own.
bool Originals::was_moved(std::string folder) const {
    for (; !folder.empty(); folder = relative::parent(folder)) {
        const Entry entry = host_.inspect(folder);
        if (!entry.is_folder() ||
            (entry.status_changed >= command_began_ && entry.status_changed != entry.modified))
            return true;
    }
    return false;
}

bool Originals::was_swapped(std::string folder) const {
    for (; !folder.empty(); folder = relative::parent(folder)) {
        const auto noted = host_names_.folders.find(folder);
        if (noted != host_names_.folders.end() && noted->second != host_.inspect(folder).inode) return true;
    }
    return false;
}

Originals::Original Originals::save(const std::string& path) try {
    Original original{host_.inspect(path)};
    const Entry& entry = original.entry;
    const Entry witness = entry.exists() ? entry : host_.inspect(relative::parent(path));
    if (entry.is_folder() || entry.is_unreachable || witness.status_changed >= command_began_) return {};
    if (const Fd file = entry.is_file() ? host_.open_file(path) : Fd())
        hold_bytes(original, {file.get(), 0, entry.size});
    original.is_known = is_same_version(host_.inspect(path), entry);
    return original;
} catch (const SystemError&) {
    return {};  // the host is rewriting it
}

void Originals::hold_bytes(Original& original, const Content& content) {
    if (content.size > std::min(largest_saved, room_)) return;
    original.bytes = std::make_shared<const std::string>(content.read());
    room_ -= content.size;
}

void Originals::release(const Original& original) {
    if (original.bytes) room_ += original.bytes->size();
}

void Originals::begin_command() {
    catch_up();
    command_began_ = std::chrono::system_clock::now();
    host_names_ = {};
}

void Originals::note_applied(const std::string& path, const Node& node, ContentSource& source) {
    std::map<std::string, Original>& originals = folders_[relative::parent(path)].originals;
    host_names_.files.erase(std::hash<std::string>()(path));
    host_names_.folders.erase(path);
    if (const auto old = originals.extract(relative::name(path))) release(old.mapped());
    const std::optional<Content> content = node.is_file() ? source.content_of(path, node) : std::nullopt;
    if (!content) return;
    // With no inode it matches nothing that the host has, which after a merge is not what the sandbox has.
    Original& original = originals[relative::name(path)] = {{node}, true};
    original.entry.stored_at.reset();
    hold_bytes(original, *content);
    original.is_known = original.bytes != nullptr;
}

bool Originals::is_untouched(const std::string& path, const Node& ours, const Original& original) const {
    if (!ours.has_shape_of(original.entry)) return false;
    return !original.bytes || read_all(upper_.open_file(path).get(), largest_saved) == *original.bytes;
}

void Originals::correct(Changes& changes) const {
    for (const auto& [folder_path, folder] : folders_) {
        for (const auto& [name, original] : folder.originals) {
            const std::string path = relative::join(folder_path, name);
            const auto found = changes.find(path);
            if (found == changes.end()) continue;
            Change& change = found->second;
            change.host_changed |= original.was_lost;
            if (!original.is_known || change.before.is_folder() || change.after.is_folder()) continue;
            if (is_same_version(host_.inspect(path), original.entry)) {
                if (change.before.looks_like(original.entry)) change.host_changed = false;
            } else if (original.entry.is_file() && !original.bytes) {
                change.host_changed = true;
            } else if (is_untouched(path, change.after, original)) {
                changes.erase(found);
            } else {
                change = {.before = original.entry, .after = change.after, .original = original.bytes};
            }
        }
    }
}

}  // namespace agentbox
