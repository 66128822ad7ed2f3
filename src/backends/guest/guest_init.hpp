#pragma once

// Init inside a guest. It serves the same protocol with the same code as any init, behind a relay that turns
// the link to the bridge back into a socket that passes descriptors.

#include "core/base/fd.hpp"
#include "core/spec.hpp"
#include "plan/guest.hpp"

namespace agentbox::guest {

/// What differs between the kernels that init can run on. All but `enter` are called on the
/// relay's thread, which keeps the capabilities that `enter` leaves.
class Kernel {
public:
    virtual ~Kernel() = default;

    /// Before any other thread exists. Afterwards this process is in the guest's root, has the ids of
    /// `spec.identity.inside` and still all capabilities, and loopback is up with every port open to it.
    /// It may change the spec, which comes with no Landlock (ABI 0), and with pids held by RLIMIT_NPROC.
    virtual void enter(Spec& spec, const GuestPlan& plan) = 0;
    /// Whether its terminals turn keys and new sizes into signals. If not, the relay does.
    virtual bool has_terminal_signals() const { return true; }
    /// Before init hears of a command.
    virtual void before_command() {}
    /// Before the host hears that a command ended, and again before it hears that all its processes did.
    virtual void flush_files() {}
    /// Called many times a second while a command runs, and when it ends.
    virtual GuestUsage usage() = 0;
};

/// `link` is the byte stream to the bridge. A failure that cannot be sent there goes to stderr.
[[noreturn]] void run_init(Fd link, Kernel& kernel);

}  // namespace agentbox::guest
