#include "mcp/lines.hpp"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <utility>

#include "sys/text.hpp"

namespace agentbox::mcp {

void Lines::send(std::string_view line) {
    if (has_reader_) unsent_.append(line) += '\n';
}

void Lines::watch(Poller& poller) {
    // A client that asks and never listens is made to wait. Its hang-up still shows.
    constexpr size_t most_unsent = size_t{8} << 20;
    const int input = has_input_ended_ ? -1 : STDIN_FILENO;
    if (unsent_.size() - sent_ < most_unsent) {
        poller.on_readable(input, [this] { read_some(); });
    } else {
        poller.on_events(input, POLLRDHUP, [this] { has_input_ended_ = true; });
    }
    if (!unsent_.empty()) poller.on_writable(STDOUT_FILENO, [this] { write_some(); });
}

void Lines::read_some() {
    std::array<char, size_t{16} << 10> block{};
    const ssize_t count = read(STDIN_FILENO, block.data(), block.size());
    if (count < 0 && (errno == EINTR || errno == EAGAIN)) return;
    if (count <= 0) {
        has_input_ended_ = true;
        return end_line();
    }
    for (std::string_view rest(block.data(), count); !rest.empty();) {
        const size_t end = rest.find('\n');
        if (!is_dropping_) line_ += rest.substr(0, end);
        if (line_.size() > longest) {
            is_dropping_ = true;
            line_.clear();
            line_.shrink_to_fit();
            listener_.on_overlong();
        }
        if (end == std::string_view::npos) return;
        rest.remove_prefix(end + 1);
        end_line();
    }
}

void Lines::end_line() {
    constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
    is_dropping_ = false;
    const std::string line = std::exchange(line_, {});
    std::string_view text = line;
    if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
    if (!trim(text).empty()) listener_.on_line(text);
}

/// Stdout may be shared, so it stays blocking. This much fits once poll has said that there is room.
void Lines::write_some() {
    const ssize_t count =
        write(STDOUT_FILENO, &unsent_[sent_], std::min<size_t>(unsent_.size() - sent_, PIPE_BUF));
    if (count < 0 && errno != EINTR && errno != EAGAIN) has_reader_ = false;
    sent_ = has_reader_ ? sent_ + std::max<ssize_t>(count, 0) : unsent_.size();
    if (sent_ > unsent_.size() / 2) unsent_.erase(0, std::exchange(sent_, 0));
}

}  // namespace agentbox::mcp
