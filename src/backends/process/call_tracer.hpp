#pragma once

#include <sys/types.h>

#include "core/base/fd.hpp"

namespace agentbox {

/// Stands in for a seccomp listener inside another sandbox, whose init has the only one that Linux allows.
///
/// The command's filter then says SECCOMP_RET_TRACE, and a child of our init traces the command and all that
/// it starts, and relays each such call to the broker. Without a tracer the kernel fails these calls, and
/// when the tracer dies, so do its tracees.
class CallTracer {
public:
    /// Forks the tracer, which leaves when it has no tracee.
    CallTracer();

    /// In the command's process, before its filter: returns once it is traced.
    void submit() const;
    /// What the broker takes in place of a listener.
    int listener() const { return listener_.get(); }

private:
    pid_t tracer_;
    Fd handshake_;
    Fd listener_;
};

}  // namespace agentbox
