#pragma once

#include <list>

#include "core/base/fd.hpp"
#include "sys/event_loop.hpp"

namespace agentbox::service {

/// Reads and drops what background processes write once their command has ended. If nobody did, a server's
/// next log line would block it or kill it.
class Drain {
public:
    void add(std::vector<Fd> streams);
    void watch(Poller& poller);

private:
    std::list<Fd> streams_;
    Clock::time_point rests_until_;
};

}  // namespace agentbox::service
