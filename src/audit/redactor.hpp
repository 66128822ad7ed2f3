#pragma once

#include <map>
#include <string>

#include "audit/argument_secrets.hpp"
#include "policy/policy.hpp"

namespace agentbox::audit {

/// Knows the values that must stay out of the log, and puts [secret:NAME] in their place.
class Redactor {
public:
    /// The caller's variables whose names say that they are secret, those that the policy passes or sets,
    /// and those behind credentials.
    void learn_variables(const std::map<std::string, std::string>& callers, const Policy& policy);
    /// Passes over a value so short that ordinary text would hold it.
    void learn(const std::string& name, std::string_view value);
    /// From words such as API_TOKEN=VALUE and --password=VALUE.
    void learn_assignments(const std::vector<std::string>& words);
    /// Takes on what `other` knows, as far as a fixed bound allows.
    void remember(const Redactor& other);

    /// Also hides the login in a URL.
    std::string redact(std::string_view text) const { return redact(text, {}); }
    /// Also hides what only looks like a secret. That is for the log, and not for a prompt, where whoever
    /// wrote the command could hide a part of it so.
    std::vector<std::string> redact_arguments(const std::vector<std::string>& words) const;

private:
    /// Passes over those of `found` that lie in another argument than `text`.
    std::string redact(std::string_view text, const std::vector<FoundSecret>& found) const;

    std::map<std::string, std::string> names_;  ///< by value, in lower case
};

}  // namespace agentbox::audit
