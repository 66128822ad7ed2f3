#pragma once

#include "core/sandbox.hpp"
#include "limits/cgroup.hpp"
#include "stdio/signals.hpp"
#include "sys/mount_watch.hpp"

namespace agentbox {

/// The parts of a run that need no policy. A network namespace takes as long to make as a plan does, so `run`
/// starts init before it has read the profile or the environment. Whatever is missing here is made in its
/// usual turn.
struct HeadStart {
    std::unique_ptr<SignalInbox> signals;
    std::optional<std::unique_ptr<Cgroup>> cgroup;  ///< null where the host gives none
    MountWatch mounts;                              ///< init copies the host's as it starts
    std::unique_ptr<Sandbox> sandbox;               ///< of the default isolation, and in that cgroup
};

/// Blocks all signals for as long as the result's inbox lives.
HeadStart make_head_start(const std::string& id);

}  // namespace agentbox
