#pragma once

#include "host/host.hpp"
#include "service/control/client.hpp"

namespace agentbox::service {

/// The named sandbox behind `agentbox sh`. Its name holds a digest of all that decides its rights, so a
/// command never lands in one that was started with others.
class ShellSandbox {
public:
    /// The policy names its workspace in full. Both arguments outlive this.
    ShellSandbox(const Policy& policy, const Host& host);

    const std::string& name() const { return address_.name; }
    /// As `call`, with signals passed on. Starts the sandbox if need be, so no other thread may be running.
    /// `expects_state`: the caller has used it before, and is told if it has ended since.
    void run(Call call, Result& result, bool expects_state) const;

private:
    void start(bool expects_state) const;

    const Policy& policy_;
    const Host& host_;
    Address address_;
};

}  // namespace agentbox::service
