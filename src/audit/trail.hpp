#pragma once

#include <set>

#include "audit/recorder.hpp"
#include "policy/layers.hpp"

namespace agentbox {

/// Another process of the caller's, which sends a command to a sandbox that is already there.
struct Client {
    pid_t pid = 0;
    std::optional<Path> folder;
    std::map<std::string, std::string> variables;
    std::vector<PlacedSetting> settings;
};

/// What the audit log says of one sandbox and each of its commands, with every known secret taken out.
class AuditTrail {
public:
    using Command = std::vector<std::string>;

    /// Touches nothing. The arguments outlive it.
    AuditTrail(const Policy& policy, const Host& host)
        : policy_(policy), host_(host), recorder_(policy.audit, policy.strict, host) {}

    /// Comes before planning, which hides the log's folder. Throws if the policy contradicts itself.
    void open();
    /// The policy has been edited in place.
    void note_changed_policy() { policy_hash_.clear(); }
    void learn_credential(const std::string& name, const std::string& value);
    /// Says who sent the command `id`, before anything can refuse it.
    void introduce(const std::string& id, Client client) { clients_[id] = std::move(client); }
    audit::Redactor redactor_for(const Command& command, const std::string& id);

    /// Once `result` has its id and `degraded`; it may come again after a fallback. `folder` is where the
    /// command starts inside. Throws if the log is required and cannot be written.
    void record_start(const Plan& plan, const Command& command, const Path& folder, Result& result,
                      std::optional<audit::LiveFolders> live = {});
    /// Before it takes effect. If it cannot be written, this throws where the log is required and the event
    /// may be refused, and otherwise gives a warning.
    std::string record_event(const SandboxEvent& event);
    /// Once `result` is final, whether or not the start was recorded.
    void record_end(const Command& command, Result& result) noexcept;

private:
    StartFacts facts_of(const Command& command, const std::string& id);

    const Policy& policy_;
    const Host& host_;
    std::string policy_hash_;
    Recorder recorder_;
    audit::Redactor secrets_;
    bool knows_variables_ = false;
    std::set<std::string> credentials_;      ///< those whose values are known
    std::map<std::string, Client> clients_;  ///< by id
};

/// Records a run that was refused because its flags and profiles gave no policy.
void record_without_policy(const Host& host, const std::vector<PlacedSetting>& flags,
                           const std::vector<std::string>& command, const Result& result) noexcept;

}  // namespace agentbox
