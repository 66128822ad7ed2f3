#pragma once

#include <memory>

#include "isolation/handles.hpp"
#include "limits/monitor.hpp"
#include "plan/plan.hpp"
#include "supervisor/result.hpp"
#include "sys/event_loop.hpp"

namespace agentbox {

struct ObservedCall;

/// What a feature may ask of the supervisor.
class Controls {
public:
    virtual ~Controls() = default;

    virtual const Consumption& consumption() const = 0;
    /// Kills everything, as a broken limit does.
    virtual void end_run(Reason reason) = 0;
    /// Asks init to stop or continue every process.
    virtual void pause(bool is_wanted) = 0;
    /// Leaves the caller's terminal and streams alone, for a question. If the command ends first, `on_end`
    /// is called before they are touched again, and they count as released.
    virtual void hold_streams(std::function<void()> on_end) = 0;
    virtual void release_streams() = 0;
};

/// Something that accompanies a sandbox from outside. The steps come in this order, on the main
/// thread, and an Error from the first two refuses the run. A fallback starts a new init as a copy of this
/// process, so start no thread before `attach`.
class Feature {
public:
    virtual ~Feature() = default;

    virtual void provide(Provisions& /*provisions*/) {}
    /// Just before the sandbox is built. Comes again if set-up falls back to another plan.
    /// A pool builds first, and calls this when the sandbox is taken, with the taker's variables in the Host.
    virtual void prepare(const Plan& /*plan*/) {}
    /// A command is about to be sent to init, perhaps before `attach`. An Error refuses it.
    virtual void begin(const std::vector<std::string>& /*command*/,
                       const std::vector<std::string>& /*environment*/, const std::string& /*folder*/) {}
    /// The sandbox stands, and the command may be running. `handles` lasts until after `finish`.
    virtual void attach(Handles& /*handles*/, Controls& /*controls*/) {}
    /// A system call that seccomp reported, before it goes on.
    virtual void observe(const ObservedCall& /*call*/) {}
    /// Each turn of the event loop.
    virtual void watch(Wakeups& /*wakeups*/) {}
    /// A command has ended, and others may follow. Adds what has happened since the last report.
    virtual void report(Result& /*result*/) {}
    /// A client of a named sandbox wants its files. The feature that deals in them takes `connection`.
    virtual void serve(Fd& /*connection*/) {}
    /// The host's files that an apply has merged since the last call, so that they hold more than the
    /// sandbox's versions, each with the time at which that version was written.
    virtual std::map<Path, FileTime> take_merged() { return {}; }
    /// `stop` says anew what becomes of the changes. An Error leaves everything as it was.
    virtual void revise(const ChangesPolicy& /*wanted*/) {}
    /// Every process is gone, and `result` holds the verdict. Comes only after `attach`.
    virtual void finish(Result& /*result*/) {}
};

// Each returns null where the policy has no use for it. The arguments outlive the feature.
std::unique_ptr<Feature> make_network_feature(const Policy& policy, const Host& host);
std::unique_ptr<Feature> make_changes_feature(const Policy& policy, const Host& host,
                                              const std::vector<std::string>& command);
std::unique_ptr<Feature> make_microvm_feature(const Policy& policy, const Host& host);
std::unique_ptr<Feature> make_trace_feature(const Policy& policy, const Host& host);

}  // namespace agentbox
