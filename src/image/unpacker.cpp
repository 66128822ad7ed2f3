#include "image/unpacker.hpp"

#include <array>

#include "core/base/error.hpp"
#include "image/look_up.hpp"
#include "sys/text.hpp"

namespace agentbox::image {
namespace {

constexpr size_t longest_path = 2048;  // leaves room for the store's own path within PATH_MAX
constexpr std::string_view whiteout_prefix = ".wh.";
constexpr std::string_view opaque_marker = ".wh..wh..opq";
constexpr mode_t implied_folder_mode = 0755;

void require_short(std::string_view path) {
    constexpr size_t shown = 60;
    if (path.size() > longest_path)
        fail("the entry '{}...' has a path of over {} bytes; remove it", path.substr(0, shown), longest_path);
}

/// A leading slash is dropped, as tar does. No honest archive has "..".
Path path_of(const std::string& name) {
    require_short(name);
    if (contains(split(name, '/'), ".."))
        fail("the entry '{}' has '..' in its path; do not trust this image", name);
    return Path(name);
}

/// The command has no capabilities to pass over a mode, and neither have later layers or `rm`.
mode_t stored_mode(const Entry& entry) {
    return (entry.mode & (ACCESSPERMS | S_ISVTX)) | (entry.kind == Entry::Kind::folder ? S_IRWXU : S_IRUSR);
}

void write_content(int file, const Entry& entry, const Chunks& content) {
    uint64_t written = 0;
    for (std::string_view chunk = content(); !chunk.empty(); chunk = content()) {
        written += chunk.size();
        if (written > entry.size) break;
        const bool is_hole = chunk.front() == '\0' && chunk.substr(1) == chunk.substr(0, chunk.size() - 1);
        if (is_hole) {
            check(lseek(file, static_cast<off_t>(written), SEEK_SET), "write", entry.name);
        } else if (!try_write_all(file, chunk)) {
            throw SystemError("write", errno, entry.name);
        }
    }
    if (written > entry.size) fail("'{}' is longer than it was said to be; try again", entry.name);
    check(ftruncate(file, static_cast<off_t>(entry.size)), "write", entry.name);  // it may end in a hole
}

}  // namespace

Unpacker::Unpacker(const FileView& files, const Path& top, Meter& meter) : files_(files, top), meter_(meter) {
    check(mkdir(top.c_str(), S_IRWXU), "create", top.str());
    top_ = open_without_symlinks(AT_FDCWD, top.str(), O_RDONLY | O_DIRECTORY);
    check(top_ ? fchmod(top_.get(), implied_folder_mode) : -1, "create", top.str());
}

void Unpacker::begin_layer() {
    leave();
    has_layers_ = true;
    in_this_layer_ = {};
    cleared_ = {};
}

void Unpacker::add(const Entry& entry, const Chunks& content) {
    const Path written = path_of(entry.name);
    meter_.add_entry(entry.size);
    if (written.is_root()) {
        if (entry.kind == Entry::Kind::folder) return;
        fail("the entry '{}' would replace the image's top folder; do not trust this image", entry.name);
    }
    enter(written.parent());
    if (has_layers_ && written.name().starts_with(whiteout_prefix)) return white_out(entry, written.name());
    const Path path = folder_path_ / written.name();
    require_short(path.str());
    in_this_layer_.insert(path);
    if (entry.kind == Entry::Kind::hard_link) return add_hard_link(entry, path);
    create(entry, path, content);
}

void Unpacker::create(const Entry& entry, const Path& path, const Chunks& content) {
    const int folder = folder_.get();
    const std::string name(path.name());
    struct stat existing {};
    const bool exists = fstatat(folder, name.c_str(), &existing, AT_SYMLINK_NOFOLLOW) == 0;
    const bool merges = exists && S_ISDIR(existing.st_mode) && entry.kind == Entry::Kind::folder;
    if (exists && !merges) remove(folder, path);

    Fd made;
    switch (entry.kind) {
        case Entry::Kind::special: dropped_.insert(path); return;
        case Entry::Kind::hard_link: return;
        case Entry::Kind::symlink:
            check(symlinkat(entry.link.c_str(), folder, name.c_str()), "create the symlink", entry.name);
            break;
        case Entry::Kind::folder:
            if (!merges) check(mkdirat(folder, name.c_str(), S_IRWXU), "create", entry.name);
            made = open_without_symlinks(folder, name, O_RDONLY | O_DIRECTORY);
            check(made.get(), "open", entry.name);
            break;
        case Entry::Kind::file:
            made = open_without_symlinks(folder, name, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR);
            write_content(check(made.get(), "create", entry.name), entry, content);
            break;
    }
    if (made) check(fchmod(made.get(), stored_mode(entry)), "set the mode of", entry.name);
    // Python's byte code is valid only while its source keeps its time.
    const std::array<timespec, 2> times{{{.tv_sec = entry.modified}, {.tv_sec = entry.modified}}};
    utimensat(folder, name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
}

void Unpacker::add_hard_link(const Entry& entry, const Path& path) {
    const Path written = path_of(entry.link);
    const Path original = look_up(files_, written.parent().str()).path / written.name();
    if (original == path) return;
    remove(folder_.get(), path);
    const Fd folder = open_folder(original.parent());
    // Without AT_SYMLINK_FOLLOW, a link to a symlink is another symlink.
    if (folder && linkat(folder.get(), std::string(original.name()).c_str(), folder_.get(),
                         std::string(path.name()).c_str(), 0) == 0) {
        return;
    }
    if (errno == EMLINK || errno == ENOSPC || errno == EDQUOT) throw SystemError("create", errno, entry.name);
    if (!dropped_.contains(original))
        fail("the hard link '{}' leads to '{}', which is no file of this image", entry.name, entry.link);
}

void Unpacker::white_out(const Entry& entry, std::string_view name) {
    if (name == opaque_marker) return remove_earlier_below(folder_path_);
    name.remove_prefix(whiteout_prefix.size());
    if (name.empty() || name == "." || name == "..")
        fail("the whiteout '{}' names no entry; do not trust this image", entry.name);
    remove_earlier(folder_path_ / name);
}

/// A whiteout never touches its own layer, wherever in that it stands.
void Unpacker::remove_earlier(const Path& path) {
    if (in_this_layer_.contains(path)) return remove_earlier_below(path);
    remove(check(open_folder(path.parent()).get(), "open", path.parent().str()), path);
}

void Unpacker::remove_earlier_below(const Path& folder) {
    if (!cleared_.insert(folder)) return;
    std::vector<DirEntry> members;
    if (const Fd opened = open_folder(folder)) members = list_directory(opened.get());
    for (const DirEntry& member : members) remove_earlier(folder / member.name);
}

void Unpacker::remove(int folder, const Path& path) {
    folder_as_written_.reset();
    if (!remove_tree(folder, std::string(path.name()))) throw SystemError("replace", errno, path.str());
}

void Unpacker::enter(const Path& written) {
    if (written == folder_as_written_) return;
    leave();
    folder_path_ = written;
    folder_ = open_folder(written);
    if (!folder_) {
        folder_path_ = look_up(files_, written.str()).path;
        require_short(folder_path_.str());
        folder_ = make_folder(folder_path_);
    }
    folder_as_written_ = written;
    struct stat status {};
    check(fstat(folder_.get(), &status), "inspect", written.str());
    folder_time_ = status.st_mtim;
    for (Path up = folder_path_; !up.is_root() && in_this_layer_.insert(up);) up = up.parent();
}

/// Gives the folder back the time that our changes in it took.
void Unpacker::leave() {
    const std::array times{folder_time_, folder_time_};
    if (folder_) futimens(folder_.get(), times.data());
    folder_.reset();
    folder_as_written_.reset();
}

Fd Unpacker::open_folder(const Path& path) const {
    return open_without_symlinks(top_.get(), fmt::format(".{}", path), O_RDONLY | O_DIRECTORY);
}

Fd Unpacker::make_folder(const Path& path) {
    Fd folder = open_folder(path);
    if (!folder && errno == ENOENT && !path.is_root()) {
        meter_.add_entry();
        const Fd parent = make_folder(path.parent());
        check(mkdirat(parent.get(), std::string(path.name()).c_str(), S_IRWXU), "create", path.str());
        folder = open_folder(path);
        if (folder) check(fchmod(folder.get(), implied_folder_mode), "set the mode of", path.str());
    }
    if (!folder && (errno == ENOTDIR || errno == ELOOP))
        fail("the image has entries below '{}', which is no folder in it", path);
    check(folder.get(), "open", path.str());
    return folder;
}

}  // namespace agentbox::image
