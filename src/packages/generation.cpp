#include "packages/generation.hpp"

#include <sys/file.h>

#include <chrono>
#include <cstdio>

#include "core/base/error.hpp"
#include "packages/file_copies.hpp"
#include "plan/project_cache.hpp"
#include "sys/files.hpp"
#include "sys/text.hpp"

namespace agentbox::packages {
namespace {

constexpr size_t most_caches = 128;
constexpr uint64_t most_bytes = uint64_t{16} << 30;
constexpr auto longest_unused = std::chrono::days(30);

/// A name that is no number.
std::string spare_name() {
    constexpr size_t length = 12;
    return "spare-" + random_name(length);
}

Fd open_folder(int parent, const std::string& path) {
    return open_without_symlinks(parent, path, O_RDONLY | O_DIRECTORY);
}

void remove_unless_held(const Path& generation) {
    const Fd folder = open_folder(AT_FDCWD, generation.str());
    if (!folder || flock(folder.get(), LOCK_EX | LOCK_NB) < 0) return;
    // If we are killed, what is left must not count as a generation.
    const Path spare = generation.parent() / spare_name();
    if (rename(generation.c_str(), spare.c_str()) == 0) remove_tree(AT_FDCWD, spare.str());
}

}  // namespace

Generation::Generation(Path path) : path_(std::move(path)) {
    do {
        make_private_directories(path_);
        folder_ = open_folder(AT_FDCWD, path_.str());
        if (!folder_ && errno == ENOENT) continue;
        check(folder_.get(), "open", path_.str());
        check(retry_on_eintr([&] { return flock(folder_.get(), LOCK_SH); }), "lock", path_.str());
    } while (!is_at_its_path());
    files_ = make_folder(folder_.get(), "files");
    utimensat(AT_FDCWD, path_.parent().c_str(), nullptr, 0);  // the time of its last use
}

Generation Generation::spare_in(const Path& cache) {
    return Generation(cache / spare_name());
}

bool Generation::is_at_its_path() const {
    struct stat held {};
    struct stat named {};
    return fstat(folder_.get(), &held) == 0 && stat(path_.c_str(), &named) == 0 &&
           held.st_ino == named.st_ino;
}

std::string Generation::read(const std::string& name) const {
    return read_file(folder_.get(), name).value_or("");
}

void Generation::write(const std::string& name, std::string_view text) const {
    const std::string spare = spare_name();
    const Fd file = open_at(folder_.get(), spare, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
    if (!file || !try_write_all(file.get(), text) ||
        renameat(folder_.get(), spare.c_str(), folder_.get(), name.c_str()) < 0)
        throw SystemError("write", errno, (path_ / name).str());
}

void Generation::move_to(const Path& path) {
    check(rename(path_.c_str(), path.c_str()), "rename", path_.str());
    path_ = path;
}

std::optional<Generation> Generation::take_for_change() && {
    const bool is_alone = flock(folder_.get(), LOCK_EX | LOCK_NB) == 0;
    // The kernel has dropped the shared lock in trying.
    if (!is_alone) check(retry_on_eintr([&] { return flock(folder_.get(), LOCK_SH); }), "lock", path_.str());
    if (!is_at_its_path()) return std::nullopt;
    if (is_alone) {
        retire();
        return std::move(*this);
    }
    const Generation held = std::move(*this);
    Generation copy = spare_in(held.path_.parent());
    uint64_t bytes_left = UINT64_MAX;
    link_tree(held.folder_.get(), "files", copy.folder_.get(), bytes_left);
    for (const char* name : {"unproven", "project", "size"}) copy.write(name, held.read(name));
    return copy;
}

void Generation::publish() {
    const Fd parent = open_folder(AT_FDCWD, path_.parent().str());
    uint64_t number = 0;
    for (const DirEntry& entry : list_directory(check(parent.get(), "open", path_.parent().str())))
        number = std::max(number, parse_unsigned(entry.name).value_or(0));
    // A number that was in use a moment ago may be in some run's plan.
    number = std::max<uint64_t>(
        number + 1, std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1));
    move_to(path_.parent() / std::to_string(number));
}

void Generation::retire() {
    move_to(path_.parent() / spare_name());
}

void sweep(const FileView& files, const Path& all) {
    std::multimap<FileTime, Path, std::greater<>> by_last_use;
    for (const DirEntry& entry : files.list(all))
        by_last_use.emplace(files.info(all / entry.name).changed, all / entry.name);
    size_t count = 0;
    uint64_t bytes = 0;
    for (const auto& [last_use, cache] : by_last_use) {
        const uint64_t newest = newest_generation(files, cache);
        // What a cache has beyond the usual limit, its user has asked for.
        const uint64_t size = std::min(downloaded_bytes(files, cache / std::to_string(newest)),
                                       PackagesPolicy().cache_size.value_or(Bytes()).count);
        const bool is_kept = ++count <= most_caches && size <= most_bytes - bytes &&
                             std::chrono::system_clock::now() - last_use < longest_unused;
        if (is_kept) bytes += size;
        for (const DirEntry& entry : files.list(cache)) {
            const auto number = parse_unsigned(entry.name);
            if (!is_kept || !number || *number < newest) remove_unless_held(cache / entry.name);
        }
        if (!is_kept) rmdir(cache.c_str());
    }
}

}  // namespace agentbox::packages
