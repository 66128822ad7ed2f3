#pragma once

#include <string>

#include "core/base/fd.hpp"

namespace agentbox {

/// Gives `replacement` the ACL and extended attributes of `original`, bar those that a write would void.
/// Either may be open with O_PATH. Set the mode afterwards, since an ACL holds one. Throws.
void carry_attributes(const Fd& original, const Fd& replacement, const std::string& path);

}  // namespace agentbox
