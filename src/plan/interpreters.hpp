#pragma once

#include "plan/project.hpp"

namespace agentbox::ecosystems {

struct PointedInterpreter {
    Path prefix;
    std::vector<Path> parts;  ///< to show; free of symlinks
    std::vector<Path> hidden;
    std::map<Path, Path> links;
};

/// The interpreters, not shown yet, that the pointers in the project and in `environments` lead to. A pointer
/// is hostile: it can only choose among the host's installations of a kind that `ecosystem` describes.
std::vector<PointedInterpreter> find_interpreters(const Draft& draft, Project& project,
                                                  const Ecosystem& ecosystem,
                                                  const std::vector<Path>& environments);

}  // namespace agentbox::ecosystems
