#pragma once

#include "gate/confined/approvals.hpp"
#include "gate/confined/dialer.hpp"
#include "gate/confined/dns/synthetic_addresses.hpp"
#include "gate/confined/http/secrets.hpp"
#include "gate/confined/io/relay.hpp"

namespace agentbox::gate {

/// What all connections share.
struct Context {
    Context(Loop& loop, Setup its_setup, Channel& channel)
        : setup(std::move(its_setup)),
          judge(setup.policy, setup.may_ask),
          supervisor(loop, channel),
          secrets(loop, setup, supervisor),
          budget(setup.policy.limits),
          tls(setup.roots),
          dialer(setup, judge, supervisor, budget, tls),
          approvals(judge, supervisor) {
        if (setup.authority) authority.emplace(*setup.authority);
    }

    void enforce(const Objection& objection) { supervisor.enforce(objection); }
    /// The command sees a cut connection or a bare status, so the caller is told what is no denial.
    void report(const Failure& failure) {
        if (failure.status == Status::bad_gateway && dynamic_cast<const Disconnected*>(&failure) == nullptr)
            supervisor.warn(failure.what());
    }

    Setup setup;  ///< only its rules ever change
    NetworkJudge judge;
    SupervisorLink supervisor;
    Secrets secrets;
    std::optional<CertificateAuthority> authority;
    Budget budget;
    Tls tls;
    Dialer dialer;
    Approvals approvals;
    PipePool pipes;
    SyntheticAddresses names;
};

}  // namespace agentbox::gate
