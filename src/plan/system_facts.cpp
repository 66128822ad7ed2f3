// What tools ask about the machine that they run on.

#include "plan/draft.hpp"

namespace agentbox {

void plan_system_facts(Draft& draft) {
    // Runtimes and numeric libraries size their thread pools and caches from this.
    const Resolved cpus = resolve(draft.files, "/sys/devices/system/cpu");
    if (cpus.is_folder()) draft.show(cpus, "the system folders").access.execute = false;
}

}  // namespace agentbox
