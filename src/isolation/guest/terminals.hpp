#pragma once

// A command's pseudo-terminal is in the guest, whose kernel edits lines and turns keys into signals. The
// supervisor gets the master of a stand-in on the host, which passes every byte unchanged. Two things are
// kept alike: the size goes in, and whether whole lines are collected comes out. Neither kernel tells of a
// change, so both sides look now and then.

#include "isolation/guest/multiplexer.hpp"

namespace agentbox::guest {

/// Where the bridge finds its own pseudo-terminals.
constexpr const char* stand_in_folder = "/monitor/pts";

class HostTerminals {
public:
    HostTerminals(Link& link, Multiplexer& streams) : link_(link), streams_(streams) {}

    /// Returns the master of a stand-in for the guest's terminal `id`.
    Fd open(StreamId id);
    /// For `line_mode`.
    void handle(const Frame& frame);
    void watch(Wakeups& wakeups);

private:
    Link& link_;
    Multiplexer& streams_;
    std::map<StreamId, winsize> sizes_;
};

class GuestTerminals {
public:
    GuestTerminals(Link& link, Multiplexer& streams) : link_(link), streams_(streams) {}

    /// Attaches `master` to the next message.
    StreamId attach(Fd master, protocol::JobId job);
    /// For `resize`. Returns the job that is owed a SIGWINCH, where the kernel sends none.
    std::optional<protocol::JobId> handle(const Frame& frame);
    void watch(Wakeups& wakeups);

private:
    struct Terminal {
        protocol::JobId job;
        bool collects_lines = true;
    };

    Link& link_;
    Multiplexer& streams_;
    std::map<StreamId, Terminal> terminals_;
};

}  // namespace agentbox::guest
