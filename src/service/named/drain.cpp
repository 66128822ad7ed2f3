#include "service/named/drain.hpp"

#include <array>

namespace agentbox::service {

using namespace std::chrono_literals;

void Drain::add(std::vector<Fd> streams) {
    for (Fd& stream : streams) streams_.push_back(std::move(stream));
}

void Drain::watch(Poller& poller) {
    // Our time counts against no limit, so a flood must not take much of it.
    if (Clock::now() < rests_until_) return poller.at(rests_until_, [] {});
    for (auto stream = streams_.begin(); stream != streams_.end(); ++stream) {
        poller.on_readable(stream->get(), [this, stream] {
            static std::array<char, size_t{64} << 10> block;
            const ssize_t count = read(stream->get(), block.data(), block.size());
            if (count == 0 || (count < 0 && errno != EAGAIN)) streams_.erase(stream);
            if (count > 0) rests_until_ = std::max(rests_until_, Clock::now()) + 2ms;
        });
    }
}

}  // namespace agentbox::service
