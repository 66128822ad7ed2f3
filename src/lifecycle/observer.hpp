#pragma once

#include <memory>

#include "core/handles.hpp"
#include "lifecycle/result.hpp"
#include "limits/monitor.hpp"
#include "plan/plan.hpp"
#include "sys/event_loop.hpp"

namespace agentbox {

/// What an observer may ask of the supervisor.
class Controls {
public:
    virtual ~Controls() = default;

    virtual const Consumption& consumption() const = 0;
    /// The first few TCP ports at which something listens inside.
    virtual std::vector<uint16_t> listening_ports() const { return {}; }
    /// Kills everything, as a broken limit does.
    virtual void end_run(Reason reason) = 0;
    /// Asks init to stop or continue every process.
    virtual void pause(bool is_wanted) = 0;
    /// Leaves the caller's terminal and streams alone, for a question. If the command ends first, `on_end`
    /// is called before they are touched again, and they count as released.
    virtual void hold_streams(std::function<void()> on_end) = 0;
    virtual void release_streams() = 0;
    /// Whether the command has removed this one of the plan's `removable` paths.
    virtual bool was_removed(const Path& /*path*/) const { return false; }
};

/// Follows one sandbox's life from outside. The steps come in this order, on the main thread.
class Observer {
public:
    virtual ~Observer() = default;

    /// Just before the sandbox is built. An Error refuses the run. Comes again if set-up falls back to
    /// another plan. A pool builds first, and calls this when the sandbox is taken, with the client's
    /// variables.
    virtual void prepare(const Plan& /*plan*/) {}
    /// A command is about to be sent to init, perhaps before `attach`. An Error refuses it.
    virtual void begin(const protocol::Spawn& /*command*/) {}
    /// The sandbox stands, and the command may be running. `handles` lasts until after `finish`.
    virtual void attach(Handles& /*handles*/, Controls& /*controls*/) {}
    /// Each turn of the event loop.
    virtual void watch(Poller& /*poller*/) {}
    /// Init is being asked to stop or continue every process.
    virtual void hear_of_pause(bool /*is_wanted*/) {}
    /// Init is being told to kill everything. `watch` comes no more.
    virtual void hear_of_end() {}
    /// A command has ended, and others may follow. Adds what has happened since the last report.
    virtual void report(Result& /*result*/) {}
    /// Every process is gone, and `result` holds the verdict. Comes only after `attach`.
    virtual void finish(Result& /*result*/) {}
};

}  // namespace agentbox
