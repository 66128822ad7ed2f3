#pragma once

#include "explain/proposals.hpp"
#include "policy/layers.hpp"

namespace agentbox {

struct Lesson {
    bool works = false;  ///< the command exited 0 with these grants
    size_t runs = 0;
    std::vector<Proposal> grants;  ///< each was accepted by the user or by approval.command
};

/// Runs `command` under `policy` again and again, with more grants until it succeeds and then with fewer.
/// Tells its progress on stderr. Throws if the first run is refused. No other thread may be running.
Lesson learn_grants(const Policy& policy, const Host& host, const std::vector<std::string>& command);

/// A commented profile of `policy`, which was built on `profiles`, and of what was learned.
std::string write_profile(const ProfileStore& store, const std::vector<std::string>& profiles,
                          const Policy& policy, const std::vector<std::string>& command,
                          const Lesson& lesson);

}  // namespace agentbox
