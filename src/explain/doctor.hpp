#pragma once

#include "host/host.hpp"

namespace agentbox {

struct MechanismCheck {
    std::string name;
    bool works = false;
    std::string detail;
    std::string remedy;  ///< empty if it works
};

struct ProfileCheck {
    std::string name;
    bool works = false;
    std::vector<std::string> degraded;
    std::string remedy;  ///< the very message of a refused run
};

struct Diagnosis {
    std::vector<MechanismCheck> mechanisms;
    std::vector<ProfileCheck> profiles;
};

/// Runs a command under each built-in level, in a temporary workspace, and reports what held.
Diagnosis diagnose(const Host& host);

}  // namespace agentbox
