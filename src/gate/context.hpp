#pragma once

#include "gate/dialer.hpp"
#include "gate/doorman.hpp"
#include "gate/made_up_names.hpp"
#include "gate/relay.hpp"

namespace agentbox::gate {

/// What all connections share. Only the gate's thread touches it.
struct Context {
    explicit Context(Setup& its_setup)
        : setup(its_setup),
          budget(setup.policy.limits),
          tls([this] { return setup.roots ? *setup.roots : system_roots(setup.host); }),
          dialer(setup, budget, tls),
          doorman(setup) {}

    void enforce(const Objection& objection) { setup.denials.enforce(objection); }
    /// The command sees a cut connection or a bare status, so the caller is told what is no denial.
    void report(const Failure& failure) {
        if (failure.status == Status::bad_gateway && dynamic_cast<const Disconnected*>(&failure) == nullptr)
            setup.denials.warn(failure.what());
    }

    Setup& setup;
    Budget budget;
    Tls tls;
    Dialer dialer;
    Doorman doorman;
    PipePool pipes;
    MadeUpNames names;
};

}  // namespace agentbox::gate
