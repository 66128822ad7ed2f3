#pragma once

#include <deque>

#include "sys/event_loop.hpp"

namespace agentbox::guest {

/// Moves the threads of a pooled run's monitor between CPUs. Only for process 1 of the monitor's namespace.
/// It decides nothing but speed: every CPU that it picks is one of ours, and a refusal is ignored.
class MonitorCpus {
public:
    /// To this CPU, for a moment. A program's start under gVisor is some hundred hand-overs between
    /// threads, one after the other, and each that wakes another CPU takes several times as long.
    void gather();
    /// Gives them all our CPUs back when that moment is over.
    void watch(Poller& poller);

private:
    std::deque<Clock::time_point> releases_;
};

}  // namespace agentbox::guest
