#include "workspace/content.hpp"

#include <sys/mman.h>
#include <sys/stat.h>

#include "core/base/error.hpp"
#include "sys/files.hpp"

namespace agentbox {
namespace {

constexpr uint64_t block_size = uint64_t{64} << 10;

bool read_block(const Content& content, uint64_t at, uint64_t most, std::string& block) {
    block.resize(std::min(most, content.size - at));
    for (size_t filled = 0; filled < block.size();) {
        const auto position = static_cast<off_t>(content.offset + at + filled);
        const ssize_t count = retry_on_eintr(
            [&] { return pread(content.file, &block[filled], block.size() - filled, position); });
        if (count == 0) errno = ENODATA;
        if (count <= 0) return false;
        filled += count;
    }
    return true;
}

}  // namespace

std::string Content::read(uint64_t most) const {
    std::string bytes;
    if (!read_block(*this, 0, most, bytes)) throw SystemError("read a changed file", errno);
    return bytes;
}

void Content::for_each_block(const std::function<void(std::string_view)>& consume) const {
    for (uint64_t at = 0; at < size; at += block_size)
        consume(Content{file, offset + at, size - at}.read(block_size));
}

bool Content::equals(const Content& other) const {
    if (size != other.size) return false;
    std::string ours;
    std::string theirs;
    for (uint64_t at = 0; at < size; at += block_size) {
        if (!read_block(*this, at, block_size, ours) || !read_block(other, at, block_size, theirs) ||
            ours != theirs)
            return false;
    }
    return true;
}

bool Content::copy_to(int destination, uint64_t at) const {
    std::string block;
    bool ends_in_hole = false;
    for (uint64_t done = 0; done < size; done += block_size) {
        if (!read_block(*this, done, block_size, block)) return false;
        ends_in_hole = block.find_first_not_of('\0') == std::string::npos;
        if (ends_in_hole) continue;
        if (lseek(destination, static_cast<off_t>(at + done), SEEK_SET) < 0 ||
            !try_write_all(destination, block))
            return false;
    }
    return !ends_in_hole || ftruncate(destination, static_cast<off_t>(at + size)) == 0;
}

Fd memory_file(std::string_view bytes) {
    Fd file(check(memfd_create("changed", MFD_CLOEXEC), "hold a file in memory"));
    if (!try_write_all(file.get(), bytes)) throw SystemError("hold a file in memory", errno);
    return file;
}

void Flusher::add(int descriptor) {
    constexpr size_t most_singly = 64;
    if (flushed_singly_++ < most_singly) {
        // EINVAL: this filesystem has no way to flush such a file.
        if (fsync(descriptor) < 0 && errno != EINVAL) throw SystemError("write to the disk", errno);
        return;
    }
    struct stat status {};
    check(fstat(descriptor, &status), "write to the disk");
    if (!filesystems_.contains(status.st_dev))
        filesystems_[status.st_dev] = Fd(check(fcntl(descriptor, F_DUPFD_CLOEXEC, 0), "write to the disk"));
}

void Flusher::finish() {
    for (const auto& [device, file] : std::exchange(filesystems_, {}))
        check(syncfs(file.get()), "write to the disk");
}

}  // namespace agentbox
