#include "plan/draft.hpp"

namespace agentbox {

void plan_nesting(Draft& /*draft*/) {}

}  // namespace agentbox
