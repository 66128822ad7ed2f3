// process isolation: Landlock, seccomp and limits, with no namespaces.

#include "backends/backend.hpp"

#include <sys/wait.h>

#include <csignal>

#include "backends/process/init.hpp"
#include "core/wire.hpp"
#include "sys/processes.hpp"
#include "sys/text.hpp"

namespace agentbox {

namespace {

/// A killed init leaves its tree to us. We may have other children, from before
/// our exec; the sandbox's are those under more seccomp filters than we are. A zombie shows none.
void kill_orphans() {
    const auto filters_of = [](pid_t pid) {
        return keyed_number(read_process_file(pid, "status"), "Seccomp_filters:");
    };
    const auto own_filters = filters_of(getpid());
    for (bool found = true; std::exchange(found, false);) {
        for (const pid_t child : children_of_thread(getpid(), getpid())) {
            const bool is_sandboxed = filters_of(child) > own_filters;
            if (is_sandboxed) kill(child, SIGKILL);
            found |= waitpid(child, nullptr, __WALL | (is_sandboxed ? 0 : WNOHANG)) == child;
        }
    }
}

class ProcessBackend final : public Backend {
    Abilities abilities() const override { return {}; }
    InitKind init_kind() const override { return {"process", false, make_init<ProcessInit>}; }

    void build(Sandbox& sandbox, const Plan& plan) const override {
        // Init does these itself, unless it is killed.
        sandbox.clean_up = [scratch = *plan.host_scratch] {
            kill_orphans();
            remove_tree(AT_FDCWD, scratch.str());
        };
        sandbox.build(
            {spec_of(plan), wire::encode(ProcessInit::Setup{*plan.host_scratch, plan.seccomp.uses_tracer})});
    }
};

}  // namespace

const Backend& process_backend() {
    static const ProcessBackend backend;
    return backend;
}

}  // namespace agentbox
