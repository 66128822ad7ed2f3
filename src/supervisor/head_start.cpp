#include "supervisor/head_start.hpp"

#include "backends/backends.hpp"
#include "sys/cpus.hpp"

namespace agentbox {

HeadStart make_head_start(const std::string& id) {
    HeadStart made;
    try {
        made.signals = std::make_unique<SignalInbox>();
        const auto& cgroup = made.cgroup.emplace(Cgroup::create(id));
        const InitKind kind = backend_for(Policy()).init_kind();
        made.sandbox = std::make_unique<Sandbox>(clone_init(kind, cgroup ? cgroup->descriptor() : -1),
                                                 kind.has_namespaces);
        move_to_another_cpu(made.sandbox->init_pid());
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the run may not need it, or else meets it again
    }
    return made;
}

}  // namespace agentbox
