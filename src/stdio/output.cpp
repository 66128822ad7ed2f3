#include "stdio/output.hpp"

#include <sys/ioctl.h>
#include <sys/socket.h>

#include <climits>

#include "stdio/read_only_hint.hpp"
#include "stdio/terminal.hpp"
#include "sys/files.hpp"

namespace agentbox {
namespace {

constexpr size_t block_size = size_t{64} << 10;
constexpr int smallest_splice = 4 * PIPE_BUF;
// Past this much on the errors' stream, large pieces pass unseen.
constexpr uint64_t most_looked_through = uint64_t{256} << 10;
constexpr int flood_size = 1 << 20;
constexpr auto rest_in_a_flood = std::chrono::microseconds(100);
// A terminal cannot say how much it holds, but it is less than this.
constexpr uint64_t most_in_a_terminal = uint64_t{1} << 20;

}  // namespace

OutputRelay::OutputRelay(Fd source, std::string& capture, OutputBudget& budget)
    : source_(std::move(source)), budget_(budget), capture_(&capture) {
    set_nonblocking(source_.get());
}

OutputRelay::OutputRelay(Fd source, int destination, OutputBudget& budget)
    : source_(std::move(source)), budget_(budget), sink_(Sink::other), destination_(destination) {
    set_nonblocking(source_.get());
    // O_NONBLOCK on the caller's descriptor would affect everyone who shares it. Each kind has another way.
    struct stat status {};
    fstat(destination, &status);
    if (S_ISFIFO(status.st_mode)) sink_ = Sink::pipe;
    if (S_ISSOCK(status.st_mode)) sink_ = Sink::socket;
    if (S_ISCHR(status.st_mode) && isatty(destination) != 0) {
        reopened_ = open_at(AT_FDCWD, descriptor_path(destination), O_WRONLY | O_NONBLOCK | O_NOCTTY);
        if (reopened_) destination_ = reopened_.get();
    }
}

void OutputRelay::watch(Poller& poller) {
    if (waits_for_room_) {
        poller.on_writable(destination_, [this] { pump(); });
    } else if (rests_until_) {
        poller.at(*rests_until_, [this] { pump(); });
    } else {
        poller.on_readable(source_.get(), [this] { pump(); });
    }
}

void OutputRelay::drain() {
    int waiting = 0;
    struct stat status {};
    const bool is_pipe = source_ && fstat(source_.get(), &status) == 0 && S_ISFIFO(status.st_mode) &&
                         ioctl(source_.get(), FIONREAD, &waiting) == 0;
    // One more, so that the last read finds the end of a pipe that nobody holds.
    left_to_drain_ = is_pipe ? waiting + 1 : most_in_a_terminal;
    pump();
}

void OutputRelay::pump() {
    waits_for_room_ = false;
    rests_until_.reset();
    flush();
    while (source_ && !waits_for_room_ && move_once() && left_to_drain_) {
    }
}

/// Returns whether anything moved.
bool OutputRelay::move_once() {
    const uint64_t room = budget_.limit ? *budget_.limit - budget_.used : UINT64_MAX;
    int waiting = 0;
    const bool sees_all = carries_errors_ && looked_through_ < most_looked_through;
    // Spliced pieces are never merged, so small ones would fill the caller's pipe after sixteen lines.
    if (sink_ == Sink::pipe && !sees_all && room > 0 && ioctl(source_.get(), FIONREAD, &waiting) == 0 &&
        waiting >= smallest_splice) {
        const ssize_t moved = splice(source_.get(), nullptr, destination_, nullptr,
                                     std::min<uint64_t>(room, waiting), SPLICE_F_NONBLOCK);
        if (moved < 0 && errno != EAGAIN) stop(errno);
        waits_for_room_ = moved < 0 && source_;
        if (moved > 0) count_moved(moved);
        if (moved > 0 && budget_.used > flood_size && !left_to_drain_) pace_flood(moved);
        return moved > 0;
    }

    // With no room left, one more byte is the proof that the limit is broken.
    if (!block_) block_ = std::make_unique_for_overwrite<char[]>(block_size);
    const ssize_t count = read(source_.get(), block_.get(), std::clamp<uint64_t>(room, 1, block_size));
    if (count <= 0) {
        if (count < 0 && errno != EAGAIN) stop(errno);
        if (count == 0) source_.reset();
        if (left_to_drain_) leftover_ = std::move(source_);
        return false;
    }
    if (room == 0) {
        budget_.is_exceeded = budget_.is_truncated = true;
        if (left_to_drain_) source_.reset();
        return false;
    }
    count_moved(count);
    if (sees_all || (carries_errors_ && count < smallest_splice))
        look_through({block_.get(), static_cast<size_t>(count)});
    if (sink_ == Sink::capture) {
        capture({block_.get(), static_cast<size_t>(count)});
    } else {
        pending_.assign(block_.get(), count);
        if (terminal_ != nullptr) pending_ = terminal_->filter(pending_);
        flush();
    }
    return true;
}

/// Waking for each write would cost the writer and the reader a third of their speed. So both pipes get
/// room for a batch, and we let one gather.
void OutputRelay::pace_flood(size_t moved) {
    const auto widen = [](int pipe, int size) {
        if (fcntl(pipe, F_GETPIPE_SZ) < size) fcntl(pipe, F_SETPIPE_SZ, size);  // the kernel may refuse
        return std::max(fcntl(pipe, F_GETPIPE_SZ), 0);
    };
    if (!batch_) batch_ = std::min(widen(source_.get(), flood_size), widen(destination_, flood_size / 2));
    if (*batch_ >= flood_size / 2 && moved < *batch_) rests_until_ = Clock::now() + rest_in_a_flood;
}

void OutputRelay::count_moved(size_t count) {
    budget_.used += count;
    if (!left_to_drain_) return;
    *left_to_drain_ -= std::min<uint64_t>(count, *left_to_drain_);
    if (*left_to_drain_ == 0) leftover_ = std::move(source_);
}

void OutputRelay::look_through(std::string_view bytes) {
    constexpr size_t overlap = longest_read_only_mention;
    looked_through_ += bytes.size();
    if (on_errors_) on_errors_(bytes);
    last_bytes_ += bytes.substr(0, overlap);
    mentions_read_only_ = mentions_read_only_ || agentbox::mentions_read_only(last_bytes_) ||
                          agentbox::mentions_read_only(bytes);
    if (bytes.size() > overlap) last_bytes_ = bytes.substr(bytes.size() - overlap);
    last_bytes_.erase(0, last_bytes_.size() - std::min(last_bytes_.size(), overlap));
}

void OutputRelay::flush() {
    if (terminal_ != nullptr) terminal_->intercept_requests(pending_);
    while (!pending_.empty()) {
        pollfd writable{destination_, POLLOUT, 0};
        ssize_t written = -1;
        errno = EAGAIN;
        if (sink_ == Sink::socket) {
            written = send(destination_, pending_.data(), pending_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
        } else if (poll(&writable, 1, 0) > 0) {
            // A writable pipe takes this much without blocking.
            const size_t size =
                sink_ == Sink::pipe ? std::min<size_t>(pending_.size(), PIPE_BUF) : pending_.size();
            written = write(destination_, pending_.data(), size);
        }
        if (written < 0 && errno != EAGAIN) return stop(errno);
        waits_for_room_ = written < 0;
        if (waits_for_room_) return;
        pending_.erase(0, written);
    }
}

void OutputRelay::capture(std::string_view bytes) {
    const size_t kept = std::min<size_t>(bytes.size(), budget_.most_captured - budget_.captured);
    // Untouched pages cost nothing, whereas growing step by step would hold two copies.
    if (capture_->size() > block_size) capture_->reserve(budget_.most_captured);
    capture_->append(bytes.substr(0, kept));
    budget_.captured += kept;
    if (kept < bytes.size()) budget_.is_truncated = true;
}

/// Closing our end gives the command the SIGPIPE that it would have had.
void OutputRelay::stop(int error) {
    if (error != EPIPE && error != ECONNRESET && error != EIO) write_error_ = error;
    source_.reset();
    pending_.clear();
    waits_for_room_ = false;
}

}  // namespace agentbox
