#include "service/named/notice_board.hpp"

#include <array>
#include <climits>

#include "core/base/error.hpp"
#include "sys/files.hpp"
#include "sys/text.hpp"

namespace agentbox::service {

NoticeBoard::NoticeBoard() {
    Pipe pipe = make_pipe();
    // We are the reader too, so a write must never wait.
    set_nonblocking(pipe.write.get());
    set_nonblocking(pipe.read.get());
    check(dup2(pipe.write.get(), STDERR_FILENO), "redirect stderr");
    source_ = std::move(pipe.read);
}

void NoticeBoard::collect() {
    constexpr size_t most_held = size_t{64} << 10;
    std::array<char, PIPE_BUF> block;
    for (size_t total = 0; total < most_held;) {
        const ssize_t count = read(source_.get(), block.data(), block.size());
        if (count <= 0) break;
        text_.append(block.data(), count);
        total += count;
    }
    if (text_.size() <= most_held) return;
    const size_t line_end = text_.find('\n', text_.size() - most_held);
    text_.erase(0, line_end == std::string::npos ? line_end : line_end + 1);
}

std::vector<std::string> NoticeBoard::take() {
    constexpr std::string_view prefix = "agentbox: ";
    collect();
    const size_t whole = text_.rfind('\n') + 1;
    std::vector<std::string> lines;
    for (const std::string_view line : split(std::string_view(text_).substr(0, whole), '\n'))
        lines.emplace_back(line.starts_with(prefix) ? line.substr(prefix.size()) : line);
    text_.erase(0, whole);
    return lines;
}

}  // namespace agentbox::service
