#pragma once

#include <list>

#include "core/base/fd.hpp"
#include "sys/event_loop.hpp"

namespace agentbox::service {

/// Reads what background processes write once their command has ended, and keeps the end of it. If nobody
/// read, a server's next log line would block it or kill it.
class Drain {
public:
    void add(std::vector<Fd> streams);
    void watch(Poller& poller);
    /// Gives the last lines that each stream has carried since the last time, as notices.
    void report();

private:
    struct Stream {
        Fd source;  ///< closed at its end
        std::string tail;
        bool is_cut = false;

        bool read_block();
    };

    std::list<Stream> streams_;
    Clock::time_point rests_until_;
};

}  // namespace agentbox::service
