#include "stdio/input.hpp"

#include <elf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>

#include <array>
#include <climits>

#include "core/base/error.hpp"
#include "sys/files.hpp"

namespace agentbox {
namespace {

constexpr off_t largest_snapshot = off_t{16} << 20;
constexpr size_t block_size = size_t{64} << 10;
// A stream is passed a page at a time, so that what is not read can stay. Whoever has read this much
// is reading it all, and gets it faster.
constexpr uint64_t exact_bytes = uint64_t{4} << 20;

size_t bytes_waiting(int descriptor) {
    int count = 0;
    return ioctl(descriptor, FIONREAD, &count) == 0 ? count : 0;
}

/// A memfd lies under no mount and no Landlock rule, so it would run despite --noexec and --allow-command.
bool may_be_program(int descriptor) {
    std::array<char, SELFMAG> start{};
    return pread(descriptor, start.data(), start.size(), 0) < 0 ||
           std::string_view(start.data(), start.size()) == ELFMAG;
}

}  // namespace

InputFeed::InputFeed(int source) : source_(source) {
    struct stat status {};
    check(fstat(source, &status), "inspect stdin");
    if (S_ISREG(status.st_mode) || S_ISBLK(status.st_mode)) kind_ = Kind::file;
    if (S_ISFIFO(status.st_mode)) kind_ = Kind::pipe;
    if (S_ISSOCK(status.st_mode)) kind_ = Kind::socket;
    if (S_ISREG(status.st_mode) && take_snapshot(status.st_size)) return;
    inner_ = make_pipe();
    set_nonblocking(inner_.write.get());
    // A pipe of one page is writable exactly when the command has emptied it.
    if (is_exact()) check(fcntl(inner_.write.get(), F_SETPIPE_SZ, PIPE_BUF), "size the pipe for stdin");
}

InputFeed::~InputFeed() {
    if (snapshot_) {
        lseek(source_, lseek(snapshot_.get(), 0, SEEK_CUR), SEEK_SET);
        return;
    }
    const size_t unread = bytes_waiting(inner_.read.get());
    if (kind_ == Kind::file)
        lseek(source_, -static_cast<off_t>(std::min<uint64_t>(unread, taken_)), SEEK_CUR);
    if (offered_ > unread) take(offered_ - unread);
}

bool InputFeed::is_exact() const {
    return (kind_ == Kind::pipe || kind_ == Kind::socket) && taken_ < exact_bytes;
}

/// A sealed copy can be sought in and mapped, like the file.
bool InputFeed::take_snapshot(off_t size) {
    if (size == 0 || size > largest_snapshot) return false;  // files in /proc claim to be empty
    Fd copy(memfd_create("stdin", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    off_t copied = 0;
    while (copy && copied < size && sendfile(copy.get(), source_, &copied, size - copied) > 0) {
    }
    if (copied != size || fchmod(copy.get(), 0444) < 0 ||
        fcntl(copy.get(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0 ||
        may_be_program(copy.get()) || lseek(copy.get(), lseek(source_, 0, SEEK_CUR), SEEK_SET) < 0) {
        return false;
    }
    snapshot_ = std::move(copy);
    return true;
}

void InputFeed::watch(Poller& poller) {
    if (!inner_.write) return;
    if (has_room_) {
        poller.on_readable(source_, [this] { offer(); });
        return;
    }
    poller.on_writable(inner_.write.get(), [this] {
        has_room_ = true;
        const bool was_exact = is_exact();
        take(std::exchange(offered_, 0));
        if (was_exact && !is_exact()) fcntl(inner_.write.get(), F_SETPIPE_SZ, 4 * block_size);
    });
}

void InputFeed::offer() {
    const ssize_t count = copy_without_taking();
    has_room_ = false;
    if (count == 0 || (count < 0 && errno != EAGAIN)) inner_.write.reset();
    if (count <= 0) return;
    if (is_exact()) {
        offered_ = count;
    } else {
        take(count);
    }
}

ssize_t InputFeed::copy_without_taking() {
    const int pipe = inner_.write.get();
    std::array<char, block_size> block;
    ssize_t count = 0;
    switch (kind_) {
        case Kind::pipe: return tee(source_, pipe, block.size(), SPLICE_F_NONBLOCK);
        case Kind::socket: count = recv(source_, block.data(), block.size(), MSG_PEEK | MSG_DONTWAIT); break;
        case Kind::file:
            count = pread(source_, block.data(), block.size(), lseek(source_, 0, SEEK_CUR));
            break;
        case Kind::device:
            count = read(source_, block.data(), PIPE_BUF);
            break;  // cannot be put back, so must fit
    }
    return count <= 0 ? count : write(pipe, block.data(), count);
}

void InputFeed::take(size_t count) {
    taken_ += count;
    if (kind_ == Kind::file) lseek(source_, static_cast<off_t>(count), SEEK_CUR);
    if (kind_ != Kind::pipe && kind_ != Kind::socket) return;
    // No more than is there, in case another reader was quicker.
    std::array<char, block_size> block;
    count = std::min({count, bytes_waiting(source_), block.size()});
    if (count > 0) std::ignore = read(source_, block.data(), count);
}

}  // namespace agentbox
