#pragma once

#include <string>
#include <vector>

#include "plan/plan.hpp"

namespace agentbox::nesting {

/// The part of a sandbox's confinement that its namespaces do not hold: what Landlock and seccomp add to
/// them. A nested sandbox starts in those namespaces, and has to repeat the rest.
struct Ceiling {
    unsigned depth = 0;  ///< of the sandbox that must stay below this
    uint64_t sandboxes = 0;
    SyscallPolicy syscalls;
    std::vector<Guard> guards;
    bool executes_writes = false;
    bool is_traced = false;
    bool restricts_programs = false;
    std::vector<Path> programs;
    std::vector<Path> executables;     ///< the programs and their loaders
    std::vector<Path> hidden_in_proc;  ///< a nested sandbox has a /proc of its own
    std::string proxy;                 ///< the outer gate's URL, if there is one

    static Ceiling of(const Policy& policy, const Plan& plan);

    /// Adds the outer sandbox's restrictions to `policy`. Throws at a key that asks for more.
    void narrow(Policy& policy) const;
    /// Throws unless `plan`, made from such a policy, stays below this.
    void verify(const Plan& plan, const FileView& files) const;

    void fields(auto& visit) {
        visit(depth, sandboxes, syscalls.allow, syscalls.deny, guards, executes_writes, is_traced,
              restricts_programs, programs, executables, hidden_in_proc, proxy);
    }
};

}  // namespace agentbox::nesting
