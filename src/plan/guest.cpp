#include "plan/draft.hpp"

namespace agentbox {

void plan_guest(Draft& /*draft*/) {}

}  // namespace agentbox
