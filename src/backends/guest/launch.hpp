#pragma once

#include "backends/guest/setup.hpp"
#include "sys/event_loop.hpp"
#include "sys/files.hpp"

namespace agentbox::guest {

/// What the monitor and the guest's kernel print. Only the end is kept.
class Console {
public:
    explicit Console(Fd source);

    void watch(Poller& poller);
    /// The last lines, as one line of harmless text.
    std::string last_words();

private:
    bool read_some();

    Fd source_;
    std::string tail_;
};

struct Launched {
    Fd link;
    Fd console;
};

/// In the monitor's root: starts the monitor behind its walls, with the link as its standard input.
Launched launch_monitor(const Setup& setup);

}  // namespace agentbox::guest
