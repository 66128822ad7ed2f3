#pragma once

#include "limits/peak.hpp"
#include "supervisor/supervisor.hpp"

namespace agentbox::service {

/// What one command among several has used, and whether that broke a limit. It joins what init says of the
/// job to what the supervisor sees of the whole sandbox.
class JobUsage {
public:
    /// Once the job is spawned. `own_memory` is set if `exec` lowered that limit.
    JobUsage(const Supervisor& supervisor, Limit<Bytes> own_memory);

    /// Each turn of the event loop.
    void follow_sandbox();
    void hear(const protocol::Waited& waited);
    void hear(const protocol::Emptied& emptied);

    std::chrono::microseconds cpu_time() const { return cpu_time_; }
    /// What the whole sandbox has used since the job began.
    std::chrono::microseconds sandbox_cpu_time() const {
        return supervisor_.consumption().cpu_time - at_start_.cpu_time;
    }
    uint64_t peak_memory() const;
    std::optional<Reason> limit() const;
    bool broke_own_limit() const;
    bool reached_own_pids() const { return reached_own_pids_; }

private:
    void add(uint64_t cpu_microseconds, uint64_t largest_process, const protocol::Polled& polled);
    void blame(protocol::Breach breach, uint64_t memory);
    uint64_t largest_process() const;
    bool has_seen_oom_kill() const { return supervisor_.consumption().oom_kills > at_start_.oom_kills; }

    const Supervisor& supervisor_;
    Limit<Bytes> own_memory_;
    Limit<Bytes> memory_limit_;
    Consumption at_start_;
    bool had_company_ = false;
    std::chrono::microseconds cpu_time_{};
    MemoryEvidence memory_;
    protocol::Breach breach_ = protocol::Breach::none;
    uint64_t memory_at_breach_ = 0;
    bool reached_own_pids_ = false;
};

}  // namespace agentbox::service
