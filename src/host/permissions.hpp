#pragma once

#include "host/host.hpp"

namespace agentbox {

/// Whether the mode and ACL of the file itself give `rights` (R_OK, X_OK) to a process with no capabilities.
/// That process is the caller, or `other` with no further groups, whom only a root caller may name.
bool file_permits(const Path& path, int rights, const std::optional<Owner>& other);

}  // namespace agentbox
