#pragma once

#include <string>

namespace agentbox {

/// Whether `name` may name an image. Most registry references may, so that a pulled image keeps its own.
bool is_image_name(const std::string& name);
/// Throws with the rule.
void require_image_name(const std::string& name);

}  // namespace agentbox
