#pragma once

#include "changes/collector.hpp"
#include "changes/disk_gaps.hpp"
#include "changes/file_server.hpp"
#include "changes/watchdog.hpp"
#include "lifecycle/observer.hpp"

namespace agentbox {

struct LivingWorkspace;

/// Lists the command's writes when it has ended, and keeps, applies or exports them.
class ChangeTracker final : public Observer {
public:
    ChangeTracker(const Policy& policy, const Host& host, const std::vector<std::string>& command,
                  const Watchdog::Context& watchdogs);
    void prepare(const Plan& plan) override;
    /// The host's files that an apply has merged since the last call, so that they hold more than the
    /// sandbox's versions, each with the time at which that version was written.
    std::map<Path, FileTime> take_merged();
    /// Says anew what becomes of the changes. An Error leaves everything as it was.
    void revise(const ChangesPolicy& wanted);
    void begin(const protocol::Spawn& command) override;
    void attach(Handles& handles, Controls& controls) override;
    void report(Result& result) override;
    /// Null unless the sandbox stands, and no thread is using the baseline.
    const Baseline* baseline_for_a_fork() const {
        return handles_ != nullptr && baseline_ && !watchdog_.has_clients() ? &*baseline_ : nullptr;
    }
    /// A client of a named sandbox wants its files.
    void serve(Fd connection);
    void watch(Poller& poller) override;
    void finish(Result& result) override;

private:
    void deliver(Result& result);

    /// Throws for what cannot work in this sandbox.
    std::vector<PlannedExport> plan_exports(const ChangesPolicy& wanted) const;
    void adopt(const ChangesPolicy& wanted, std::vector<PlannedExport> exports);
    /// What fails after the sandbox has ended cannot be tried again, so `stop` tries it all first.
    void rehearse(const ChangesPolicy& wanted, const std::vector<PlannedExport>& exports) const;
    ChangesCollector collector(const ChangesPolicy& limits) const;
    /// A command that writes all the time must not keep the loop busy.
    void look_at_writes();
    /// Its thread gets its own plan and descriptors: after an error, the sandbox is destroyed before we are.
    void start_file_server();
    bool has_project() const;
    int top_of(Area area) const;
    ExportOutcome run(const PlannedExport& planned, const ExportMode& mode) const;
    void export_one(const PlannedExport& planned, Result& result) const;
    void apply(Result& result) const;
    const Policy& policy_;
    const Host& host_;
    const std::vector<std::string>& command_;
    ChangesWatchdog watchdog_;  ///< early, so that it acts only once the rest has let go
    ChangesPolicy wanted_;
    bool keeps_ = false;
    const Plan* plan_ = nullptr;
    std::optional<Baseline> baseline_;
    std::vector<PlannedExport> exports_;
    Handles* handles_ = nullptr;
    Controls* controls_ = nullptr;
    bool saves_originals_ = false;
    int new_writes_ = -1;
    size_t commands_ = 0;  ///< of a named sandbox, that have not ended
    Clock::time_point rested_at_;
    Clock::time_point next_look_;
    std::optional<Clock::time_point> next_listing_;
    std::optional<DiskGaps> disk_gaps_;
    std::shared_ptr<LivingWorkspace> live_;
    std::optional<FileServer> file_server_;  ///< last, since its thread uses the rest
};

}  // namespace agentbox
