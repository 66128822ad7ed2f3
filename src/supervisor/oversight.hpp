#pragma once

#include "policy/layers.hpp"
#include "supervisor/feature.hpp"

namespace agentbox {

/// Another process of the caller's, which sends a command to a sandbox that is already there.
struct Client {
    pid_t pid = 0;
    std::optional<Path> folder;
    std::map<std::string, std::string> variables;
    std::vector<PlacedSetting> settings;
};

/// What is asked, noticed and written down about one sandbox and each of its commands.
class Oversight {
public:
    using Command = std::vector<std::string>;

    /// Touches nothing. The arguments outlive it, and it outlives the features.
    Oversight(const Policy& policy, const Host& host);
    ~Oversight();

    /// Before planning a sandbox for one command: asks about a program outside commands.allow.
    /// Gives the policy to plan with, which lists the program if the answer was yes.
    const Policy& admit_program(const Command& command, const std::string& id);
    /// The gate, the findings and the questions of a running sandbox. They come before the other features.
    std::vector<std::unique_ptr<Feature>> make_features();

    /// For a sandbox that waits for commands: writes its own start record. Throws as `begin` does.
    void announce(const Plan& plan, const Command& label, Result& result);
    /// Says who sent the command `id`, before anything can refuse it.
    void introduce(const std::string& id, Client client);

    /// Just before Spawn, once `result` has its id and `degraded`; it may come again after a fallback.
    /// Screens the command and writes its start record. If it gives false the command must not start, and
    /// `result` holds the verdict. Throws if the log is required and cannot be written.
    /// `folder` is where the command starts inside. `meanwhile` is kept going while a question is open.
    [[nodiscard]] bool begin(const Plan& plan, const Command& command, const Path& folder, Result& result,
                             const std::function<void(Wakeups&)>& meanwhile = {});
    /// Once `result` is final, whether or not `begin` came or succeeded. Writes the end record.
    void end(const Command& command, Result& result) noexcept;

    /// The policy that this was given has been edited in place.
    void note_changed_policy();
    /// Makes both records and writes neither, so that the real ones find the policy hashed and the code
    /// mapped.
    void rehearse(const Result& result);

private:
    struct State;
    std::unique_ptr<State> state_;
};

/// Records a run that was refused because its flags and profiles gave no policy.
void record_without_policy(const Host& host, const std::vector<PlacedSetting>& flags,
                           const Oversight::Command& command, const Result& result) noexcept;

}  // namespace agentbox
