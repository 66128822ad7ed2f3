#pragma once

#include <list>

#include "service/named/files_in_use.hpp"
#include "supervisor/supervisor.hpp"

namespace agentbox::service {

/// Shows each command of a named sandbox the host's current files, in every overlay.
class HostFollower {
public:
    /// The sandbox stands, and outlives this.
    explicit HostFollower(Supervisor& supervisor);

    /// `has_processes` says whether earlier commands have left any.
    void before_command(bool has_processes);
    void after_command();
    /// The client of this connection may apply changes. It waits until we have seen what it did.
    void accompany(const Fd& connection);
    void watch(Poller& poller, bool has_processes);

private:
    struct Overlay {
        Path source;
        std::vector<Path> tops;
        OverlayFollower follower;
    };

    FilesInUse find_files_in_use(bool has_processes) const;
    void for_each_overlay(const std::function<void(Overlay&)>& step);

    Supervisor& supervisor_;
    std::vector<Overlay> overlays_;
    std::list<Fd> clients_;
    bool had_processes_ = false;
};

}  // namespace agentbox::service
