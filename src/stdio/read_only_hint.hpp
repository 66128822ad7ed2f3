#pragma once

#include "plan/plan.hpp"

namespace agentbox {

/// Whether these bytes of a command's errors hold EROFS, as libc, Go or Node put it.
bool mentions_read_only(std::string_view errors);
/// How many bytes of one piece of output a mention can share with the next.
constexpr size_t longest_read_only_mention = 20;

/// What to type, for a command that failed after such a mention.
std::string read_only_hint(const Plan& plan);

}  // namespace agentbox
