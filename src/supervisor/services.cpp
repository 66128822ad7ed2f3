#include "supervisor/services.hpp"

#include "backends/backends.hpp"
#include "covers/covers.hpp"
#include "home/home_files.hpp"
#include "nesting/outer.hpp"
#include "nesting/siblings.hpp"
#include "packages/registries.hpp"
#include "quarantine/observer.hpp"
#include "ssh/supervisor/agent.hpp"
#include "ssh/supervisor/routes.hpp"

namespace agentbox {

Services::Services(const Policy& policy, const Host& host, AuditTrail& audit,
                   const std::vector<std::string>& label, int late_notices)
    : audit_(audit),
      screen_(policy, host, audit),
      watchdogs_{.notices = late_notices},
      findings_(policy),
      changes_(policy, host, label, watchdogs_),
      quarantine_(make_quarantine_observer(policy, host, watchdogs_)),
      mask_reads_(make_mask_read_reporter()),
      withheld_variables_(make_withheld_variable_reporter(host)),
      covers_(make_cover_renewer(policy, host)),
      project_records_(make_project_records(policy, host)),
      home_files_(make_home_files(policy, host)),
      siblings_(nesting::make_siblings(policy, host, audit, watchdogs_.init)) {
    audit.open();
    const Backend& backend = backend_for(policy);
    ssh::require_isolation(policy, backend.abilities());
    if (!policy.packages.managers.empty()) completed_ = packages::with_registries(policy, host, additions_);
    if (!policy.ssh.hosts.empty())
        ssh::add_routes(completed_ ? *completed_ : completed_.emplace(policy), host);
    const Policy& for_gate = completed_ ? *completed_ : policy;
    ssh_agent_ = ssh::make_agent(for_gate, host, audit, additions_);
    const bool has_gate = needs_gate(for_gate, backend.abilities());
    backend.add_to(additions_, policy, host);
    if (has_gate) {
        const GateListeners listeners{std::bind_front(&Findings::see, &findings_),
                                      std::bind_front(&AuditTrail::learn_credential, &audit),
                                      std::bind_front(&AuditTrail::record_event, &audit)};
        network_.emplace(for_gate, host, listeners, late_notices).add_to(additions_);
    }
    if (policy.audit.trace || !policy.commands.allow.empty()) trace_.emplace(policy, host, additions_);

    // The findings come after the gate, whose last sightings they need. The changes come last, since
    // whether they are applied depends on the verdict.
    observers_ = {nesting::Outer::instance,
                  network_ ? &*network_ : nullptr,
                  ssh_agent_.get(),
                  &findings_,
                  trace(),
                  siblings_.get(),
                  project_records_.get(),
                  home_files_.get(),
                  covers_.get(),
                  mask_reads_.get(),
                  withheld_variables_.get(),
                  quarantine_.get(),
                  &changes_,
                  &caches_};
    std::erase(observers_, nullptr);
}

bool Services::admit(const Plan& plan, const std::vector<std::string>& command, const Path& folder,
                     std::optional<audit::LiveFolders> live, Result& result,
                     const std::function<void(Poller&)>& meanwhile) {
    audit_.record_start(plan, command, folder, result, live);
    return screen_.admit(command, result, meanwhile);
}

}  // namespace agentbox
