#include "supervisor/oversight.hpp"

#include "audit/words.hpp"
#include "plan/allowed_programs.hpp"
#include "policy/deny_patterns.hpp"
#include "supervisor/approver.hpp"
#include "supervisor/findings_feature.hpp"
#include "supervisor/network_feature.hpp"
#include "supervisor/recorder.hpp"
#include "sys/error.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr size_t longest_subject = 1024;

/// Lends the sandbox's folders, in which a later command's script is found as that command will see it.
class FolderFeature final : public Feature {
public:
    explicit FolderFeature(const Handles*& handles) : handles_(handles) {}
    FolderFeature(const FolderFeature&) = delete;
    ~FolderFeature() override { handles_ = nullptr; }

    void attach(Handles& handles, Controls& /*controls*/) override { handles_ = &handles; }

private:
    const Handles*& handles_;
};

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

void require_consistent(const Policy& policy) {
    if (policy.audit.enabled || !policy.audit.required) return;
    fail("{} turns the audit log off, but {} requires it; remove one of them",
         policy.origins.at("audit.enabled"), policy.origins.at("audit.required"));
}

}  // namespace

struct Oversight::State {
    State(const Policy& its_policy, const Host& its_host)
        : policy(&its_policy), host(its_host), recorder(its_policy.audit, its_policy.strict, host) {}

    audit::Redactor redactor_for(const Command& command, const std::string& id) {
        if (!std::exchange(knows_variables, true)) secrets.learn_variables(host.environment, *policy);
        audit::Redactor redactor = secrets;
        if (const auto client = clients.find(id); client != clients.end())
            learn_from_flags(redactor, client->second.variables, client->second.settings);
        redactor.learn_assignments(command);
        // What one command leaves in the sandbox, or sends to the gate, can turn up in the record of another.
        secrets.remember(redactor);
        return redactor;
    }

    StartFacts facts_of(const Command& command, const std::string& id) {
        const auto is_unknown = [&](const Credential& each) {
            return each.source.kind != SecretSource::Kind::variable && !credentials.contains(each.name);
        };
        StartFacts facts{
            .id = id, .host = host, .command = command, .policy = policy, .policy_hash = &policy_hash};
        facts.knows_secrets = !any_of(policy->network.credentials, is_unknown);
        if (const auto client = clients.find(id); client != clients.end()) {
            facts.client = client->second.pid;
            facts.callers_folder = client->second.folder;
        }
        return facts;
    }

    void record_start(const Plan& plan, const Command& command, const Path& folder, Result& result);
    bool screen(const Command& command, Result& result, const std::function<void(Wakeups&)>& meanwhile);

    const Policy* policy;
    std::string policy_hash;
    std::optional<Policy> widened;
    const Host& host;
    Recorder recorder;
    audit::Redactor secrets;
    bool knows_variables = false;
    std::set<std::string> credentials;  ///< those whose values are known
    std::optional<Approval> program_approval;
    std::set<std::string> admitted;         ///< ids
    std::map<std::string, Client> clients;  ///< by id
    std::set<Command> approved;
    NetworkFeature* network = nullptr;
    const Handles* handles = nullptr;
};

void Oversight::State::record_start(const Plan& plan, const Command& command, const Path& folder,
                                    Result& result) {
    if (network != nullptr) network->catch_up();
    StartFacts facts = facts_of(command, result.id);
    facts.plan = &plan;
    facts.folder = folder;
    if (handles != nullptr) facts.live = {handles->workspace.get(), handles->tmp.get(), handles->home.get()};
    recorder.start(facts, redactor_for(command, result.id), result);
}

bool Oversight::State::screen(const Command& command, Result& result,
                              const std::function<void(Wakeups&)>& meanwhile) {
    const WrittenRule* rule = find_deny_pattern(policy->commands, command);
    if (rule == nullptr || approved.contains(command)) return true;
    const std::string line = audit::command_line(command);
    const std::string subject =
        audit::shortened(redactor_for(command, result.id).redact(line), longest_subject);
    const std::string pattern = fmt::format("the pattern '{}' from {}", rule->text, rule->origin);
    const std::string hint = fmt::format("remove {}", pattern);
    if (asks(policy->approval)) {
        const Question question{Question::Kind::command, line, fmt::format("it matches {}", pattern), hint};
        const Asking::Outcome outcome = approver_for(*policy, host, result.id).wait_for(question, meanwhile);
        result.approvals.add({"command", subject, std::string(name_of(outcome.answer)), outcome.by});
        if (outcome.answer == Answer::run) approved.insert(command);
        if (outcome.answer != Answer::no) return true;
    }
    result.reason = Reason::exited;
    result.exit_code = exit_code::not_executable;
    result.denials.add({"command", subject, 1, hint});
    notice(result.error.emplace(fmt::format(
        "commands.deny_patterns refuses this command: it matches {}; change the command or the pattern",
        pattern)));
    return false;
}

Oversight::Oversight(const Policy& policy, const Host& host)
    : state_(std::make_unique<State>(policy, host)) {}
Oversight::~Oversight() = default;

const Policy& Oversight::admit_program(const Command& command, const std::string& id) {
    State& state = *state_;
    const Policy& policy = *state.policy;
    require_consistent(policy);
    if (!asks(policy.approval) || command.empty() || lists_program(policy, state.host, command.front()))
        return policy;

    const Question question{Question::Kind::command, audit::command_line(command),
                            "--allow-command does not name its program",
                            fmt::format("--allow-command {}", audit::command_line({command.front()}))};
    const Asking::Outcome outcome = approver_for(policy, state.host, id).wait_for(question);
    state.program_approval = {"command", command.front(), std::string(name_of(outcome.answer)), outcome.by};
    if (outcome.answer == Answer::no) return policy;
    state.widened.emplace(policy).commands.allow.push_back({command.front(), "the approval"});
    state.policy = &*state.widened;
    return *state.policy;
}

std::vector<std::unique_ptr<Feature>> Oversight::make_features() {
    State& state = *state_;
    require_consistent(*state.policy);
    state.recorder.make_folder();

    auto findings = std::make_unique<FindingsFeature>(*state.policy);
    GateListeners listeners{
        [found = findings.get()](const gate::Sighting& sighting) { found->see(sighting); },
        [&state](const std::string& name, const std::string& value) {
            state.secrets.learn(name, value);
            state.credentials.insert(name);
        }};
    std::vector<std::unique_ptr<Feature>> features;
    auto network = make_network_feature(*state.policy, state.host, std::move(listeners));
    state.network = network.get();
    if (network) features.push_back(std::move(network));
    features.push_back(std::move(findings));  // after the gate, whose last sightings it needs
    features.push_back(std::make_unique<FolderFeature>(state.handles));
    return features;
}

void Oversight::announce(const Plan& plan, const Command& label, Result& result) {
    state_->record_start(plan, label, plan.start_folder, result);
}

void Oversight::introduce(const std::string& id, Client client) {
    state_->clients[id] = std::move(client);
}

bool Oversight::begin(const Plan& plan, const Command& command, const Path& folder, Result& result,
                      const std::function<void(Wakeups&)>& meanwhile) {
    State& state = *state_;
    state.record_start(plan, command, folder, result);
    if (state.admitted.contains(result.id)) return true;
    if (!state.screen(command, result, meanwhile)) return false;
    state.admitted.insert(result.id);
    return true;
}

void Oversight::note_changed_policy() {
    state_->policy_hash.clear();
}

void Oversight::rehearse(const Result& result) {
    const audit::Redactor nothing_known;
    start_record(state_->facts_of({"true"}, result.id), nothing_known);
    end_record(result, nothing_known);
}

void Oversight::end(const Command& command, Result& result) noexcept {
    State& state = *state_;
    try {
        state.admitted.erase(result.id);
        if (auto approval = std::exchange(state.program_approval, {}))
            result.approvals.add(std::move(*approval));
        state.recorder.end(state.facts_of(command, result.id), state.redactor_for(command, result.id),
                           result);
        state.clients.erase(result.id);
    } catch (const std::exception& error) {
        notice(fmt::format("cannot record the end of this run: {}", error.what()));
    }
}

void record_without_policy(const Host& host, const std::vector<PlacedSetting>& flags,
                           const Oversight::Command& command, const Result& result) noexcept {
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
