// What tools ask about the machine that they run on.

#include "plan/draft.hpp"

namespace agentbox {

void plan_system_facts(Draft& draft) {
    // Runtimes, allocators and numeric libraries size their thread pools, arenas and caches from these.
    // Two parents cost half the mounts, but host uid 0 could read more in them, such as which pages are idle.
    using Names = std::vector<const char*>;
    for (const char* name : draft.plan.identity.outside.uid != 0
                                ? Names{"/sys/devices/system", "/sys/kernel/mm"}
                                : Names{"/sys/devices/system/cpu", "/sys/devices/system/node",
                                        "/sys/kernel/mm/hugepages", "/sys/kernel/mm/transparent_hugepage"}) {
        const Resolved folder = resolve(draft.files, name);
        if (!folder.is_folder()) continue;
        Mount& mount = draft.show(folder, "the system folders");
        mount.access.execute = false;
        mount.is_system = true;
    }
}

}  // namespace agentbox
