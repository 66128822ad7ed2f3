#include "service/named/drain.hpp"

#include <fmt/format.h>

#include <array>
#include <span>

#include "sys/files.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox::service {

using namespace std::chrono_literals;

bool Drain::Stream::read_block() {
    constexpr size_t longest_tail = 2048;
    static std::array<char, size_t{64} << 10> block;
    const ssize_t count = read(source.get(), block.data(), block.size());
    if (count == 0 || (count < 0 && errno != EAGAIN)) source.reset();
    if (count <= 0) return false;
    tail.append(block.data(), count);
    if (tail.size() > longest_tail) {
        tail = tail.substr(tail.size() - longest_tail);
        is_cut = true;
    }
    return true;
}

void Drain::add(std::vector<Fd> streams) {
    for (Fd& stream : streams) {
        set_nonblocking(stream.get());
        streams_.push_back({std::move(stream)});
    }
}

void Drain::watch(Poller& poller) {
    // Our time counts against no limit, so a flood must not take much of it.
    if (Clock::now() < rests_until_) return poller.at(rests_until_, [] {});
    streams_.remove_if([](const Stream& stream) { return !stream.source && stream.tail.empty(); });
    for (Stream& stream : streams_) {
        if (!stream.source) continue;
        poller.on_readable(stream.source.get(), [this, &stream] {
            if (stream.read_block()) rests_until_ = std::max(rests_until_, Clock::now()) + 2ms;
        });
    }
}

void Drain::report() {
    constexpr size_t most_lines = 20;
    constexpr int blocks_in_a_pipe = 16;
    for (Stream& stream : streams_) {
        for (int left = blocks_in_a_pipe; left > 0 && stream.source && stream.read_block();) --left;
        const std::string tail = std::exchange(stream.tail, {});
        const std::vector<std::string_view> lines = split(tail, '\n');
        if (std::exchange(stream.is_cut, false) || lines.size() > most_lines)
            notice(
                "a background process wrote more than follows; redirect its output to a file to keep it all");
        for (const std::string_view line : std::span(lines).last(std::min(lines.size(), most_lines)))
            notice(fmt::format("background: {}", line));
    }
}

}  // namespace agentbox::service
