#pragma once

// A command's pseudo-terminal is in the guest, whose kernel edits lines and turns keys into signals. The
// supervisor gets the master of a stand-in on the host, which passes every byte unchanged. Two things are
// kept alike: the size goes in, and whether whole lines are collected comes out. Neither kernel tells of a
// change, so both sides look now and then.

#include "backends/guest/multiplexer.hpp"

namespace agentbox::guest {

/// Where the bridge finds its own pseudo-terminals.
constexpr const char* terminals_folder = "/monitor/pts";

class HostTerminals {
public:
    HostTerminals(Link& link, Multiplexer& streams) : link_(link), streams_(streams) {}

    /// Returns the master of a stand-in for the guest's terminal `id`.
    Fd open(StreamId id);
    /// For `line_mode`.
    void handle(const Frame& frame);
    void watch(Poller& poller);

private:
    Link& link_;
    Multiplexer& streams_;
    std::map<StreamId, winsize> sizes_;
};

class GuestTerminals {
public:
    using Signaller = std::function<void(protocol::Signal)>;

    /// `raise` is for a kernel whose terminals send no signals, and otherwise empty.
    GuestTerminals(Link& link, Multiplexer& streams, Signaller raise)
        : link_(link), streams_(streams), raise_(std::move(raise)) {}

    /// Attaches `master` to the next message.
    StreamId attach(Fd master, protocol::JobId job);
    bool has(StreamId id) const { return terminals_.contains(id); }
    /// For `resize`, and for keys that need a look. False for any other frame.
    bool handle(const Frame& frame);
    void watch(Poller& poller);

private:
    struct Terminal {
        protocol::JobId job;
        bool collects_lines = true;
    };

    void resize(const Frame& frame);
    void type(const Frame& frame);
    void signal(StreamId id, int number) const;

    Link& link_;
    Multiplexer& streams_;
    Signaller raise_;
    std::map<StreamId, Terminal> terminals_;
};

}  // namespace agentbox::guest
