#include "plan/draft.hpp"

namespace agentbox {

Limits limits_with_monitor(const Policy& policy) {
    return policy.limits;
}

void plan_guest(Draft& /*draft*/) {}

}  // namespace agentbox
