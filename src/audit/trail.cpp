#include "audit/trail.hpp"

#include "core/base/error.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox {

namespace {

/// From flags that were never applied to a policy of ours.
void learn_from_flags(audit::Redactor& redactor, const std::map<std::string, std::string>& variables,
                      const std::vector<PlacedSetting>& flags) {
    Policy known;
    EnvironmentPolicy& environment = known.environment;
    for (const auto& [setting, origin] : flags) {
        const auto* names = std::get_if<List>(&setting.value);
        if (names != nullptr && setting.key == "environment.pass")
            environment.pass.insert(environment.pass.end(), names->begin(), names->end());
        if (const auto* values = std::get_if<Record>(&setting.value))
            environment.set.insert(values->begin(), values->end());
    }
    redactor.learn_variables(variables, known);
}

}  // namespace

void AuditTrail::open() {
    if (!policy_.audit.enabled && policy_.audit.required) {
        fail("{} turns the audit log off, but {} requires it; remove one of them",
             policy_.origins.at("audit.enabled"), policy_.origins.at("audit.required"));
    }
    recorder_.make_folder();
}

void AuditTrail::learn_credential(const std::string& name, const std::string& value) {
    secrets_.learn(name, value);
    credentials_.insert(name);
}

audit::Redactor AuditTrail::redactor_for(const Command& command, const std::string& id) {
    if (!std::exchange(knows_variables_, true)) secrets_.learn_variables(host_.environment, policy_);
    audit::Redactor redactor = secrets_;
    if (const auto client = clients_.find(id); client != clients_.end())
        learn_from_flags(redactor, client->second.variables, client->second.settings);
    redactor.learn_assignments(command);
    // What one command leaves in the sandbox, or sends to the gate, can turn up in the record of another.
    secrets_.remember(redactor);
    return redactor;
}

StartFacts AuditTrail::facts_of(const Command& command, const std::string& id) {
    const auto is_unknown = [&](const Credential& each) {
        return each.source.kind != SecretSource::Kind::variable && !credentials_.contains(each.name);
    };
    StartFacts facts{
        .id = id, .host = host_, .command = command, .policy = &policy_, .policy_hash = &policy_hash_};
    facts.knows_secrets = !any_of(policy_.network.credentials, is_unknown);
    if (const auto client = clients_.find(id); client != clients_.end()) {
        facts.client = client->second.pid;
        facts.callers_folder = client->second.folder;
    }
    return facts;
}

void AuditTrail::record_start(const Plan& plan, const Command& command, const Path& folder, Result& result,
                              std::optional<audit::LiveFolders> live) {
    StartFacts facts = facts_of(command, result.id);
    facts.plan = &plan;
    facts.folder = folder;
    facts.live = live;
    recorder_.start(facts, redactor_for(command, result.id), result);
}

std::string AuditTrail::record_event(const SandboxEvent& event) {
    return recorder_.note(event, redactor_for({}, event.id));
}

void AuditTrail::record_end(const Command& command, Result& result) noexcept {
    try {
        recorder_.end(facts_of(command, result.id), redactor_for(command, result.id), result);
        clients_.erase(result.id);
    } catch (const std::exception& error) {
        notice(fmt::format("cannot record the end of this run: {}", error.what()));
    }
}

void record_without_policy(const Host& host, const std::vector<PlacedSetting>& flags,
                           const std::vector<std::string>& command, const Result& result) noexcept {
    try {
        // The profile that could not be read may have asked for a longer log than the usual one.
        AuditPolicy audit{.max_size = std::nullopt, .max_files = std::nullopt};
        for (const auto& [setting, origin] : flags) {
            const bool* truth = std::get_if<bool>(&setting.value);
            if (setting.key == "audit.enabled" && truth != nullptr) audit.enabled = *truth;
        }
        audit::Redactor redactor;
        learn_from_flags(redactor, host.environment, flags);
        redactor.learn_assignments(command);
        Result copy = result;
        Recorder(audit, false, host).end({.id = result.id, .host = host, .command = command}, redactor, copy);
    } catch (const std::exception& error) {
        notice(fmt::format("cannot record this run: {}", error.what()));
    }
}

}  // namespace agentbox
