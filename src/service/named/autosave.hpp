#pragma once

#include "supervisor/supervisor.hpp"

namespace agentbox::service {

/// A named sandbox's changes are in memory, where a reboot would lose them, and so would a kill that also
/// takes the watchdog. This writes them to the store from time to time, in a process of its own.
///
/// The copy is in no list for as long as the supervisor or a watchdog lives. Once they are gone, the store
/// takes it for the sandbox's kept changes, unless those have been kept after all.
class Autosave {
public:
    /// Comes before any watchdog starts, since they must hold the lock too. The arguments outlive it. Throws.
    Autosave(const Policy& policy, const Host& host, Supervisor& supervisor, std::string label);
    Autosave(const Autosave&) = delete;
    ~Autosave() { cancel(); }

    /// `is_active`: something may be writing to the sandbox's files.
    void watch(Poller& poller, bool is_active);
    void note_activity();
    /// Ends a save that is under way.
    void cancel();
    /// The changes have been kept or discarded, so the copy is needed no more.
    void discard();

private:
    void start();
    void note_end();
    void save(const Baseline& baseline) const;

    const Policy& policy_;
    const Host& host_;
    Supervisor& supervisor_;
    std::string label_;
    Path folder_;
    Fd lock_;
    Clock::duration pause_;
    std::optional<Clock::time_point> due_at_;
    Clock::time_point started_at_;
    pid_t saver_ = -1;
    Fd saver_ended_;
    bool has_failed_ = false;
};

}  // namespace agentbox::service
