#include "plan/draft.hpp"

namespace agentbox {

void plan_devices(Draft& /*draft*/) {}

}  // namespace agentbox
