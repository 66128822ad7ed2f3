#pragma once

#include <map>

#include "audit/trail.hpp"
#include "core/handles.hpp"
#include "nesting/protocol.hpp"

namespace agentbox::nesting {

/// A supervisor's account of the runs that are nested in its sandbox, at any depth. It admits them, writes
/// them to the audit log, and has what they hold count towards the limits.
class Ledger {
public:
    /// Tells the supervisors of different nested sandboxes apart.
    using Reporter = const void*;

    /// The arguments outlive it.
    Ledger(const Policy& policy, const Host& host, const Plan& plan, Handles& handles, AuditTrail& audit);

    // These throw at a report that cannot be true.
    Admission admit(Reporter reporter, const Starting& report);
    void count(Reporter reporter, const Standing& report, std::vector<Fd> descriptors);
    void close(Reporter reporter, const Ended& report);
    /// For those of its runs that it has not seen to their end.
    void close_all(Reporter reporter);

    /// If the sandboxes together are past the disk limit: whose run holds the most.
    std::optional<Reporter> find_disk_overrun() const;
    /// Moves what has been traced since the last call into `result`.
    void report(Result& result);

private:
    struct Run {
        Reporter reporter = nullptr;
        std::vector<std::string> command;
        audit::Redactor redactor;
        std::vector<int> held;  ///< its descriptors among the handles, the scratch space first
    };

    Run& find(Reporter reporter, RunNumber number);
    Result result_of(RunNumber number) const;
    StartFacts facts_of(const Run& run, const Result& result) const;
    uint64_t disk_in_use() const;

    const Policy& policy_;
    const Host& host_;
    const Plan& plan_;
    Handles& handles_;
    AuditTrail& audit_;
    Recorder recorder_;
    std::map<RunNumber, Run> runs_;
    RunNumber admitted_ = 0;
    Result news_;
};

/// Why the command can have no further sandbox, when it has `running` and has had `so_far`.
std::optional<std::string> objection_to_another(const Policy& policy, size_t running, uint64_t so_far);

}  // namespace agentbox::nesting
