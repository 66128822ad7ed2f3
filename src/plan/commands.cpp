#include "plan/draft.hpp"

namespace agentbox {

void plan_commands(Draft& /*draft*/) {}

}  // namespace agentbox
