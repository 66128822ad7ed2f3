#pragma once

#include "audit/folder.hpp"
#include "audit/records.hpp"

namespace agentbox {

/// Writes the start and end records of one sandbox's commands, and says what follows if it cannot.
class Recorder {
public:
    /// Touches nothing.
    Recorder(const AuditPolicy& policy, bool is_strict, const Host& host)
        : policy_(policy), is_strict_(is_strict), host_(host) {}

    /// Before planning, which hides only a folder that exists. Even without a log: another run may start one.
    void make_folder() noexcept;
    /// Writes only once for an id. Throws where the command must not run unrecorded.
    void start(const StartFacts& facts, const audit::Redactor& redactor, Result& result);
    /// As AuditTrail::record_event.
    std::string note(const SandboxEvent& event, const audit::Redactor& redactor);
    /// Writes the start record too, if that has not been tried.
    void end(const StartFacts& facts, const audit::Redactor& redactor, Result& result);

private:
    /// Why it failed, if it did.
    using Failure = std::optional<std::string>;

    bool is_on() const { return policy_.enabled || policy_.required; }
    Failure try_append(std::string_view event, std::string members);
    const Failure& start_once(const StartFacts& facts, const audit::Redactor& redactor);

    AuditPolicy policy_;
    bool is_strict_;
    const Host& host_;
    std::optional<audit::LogFolder> folder_;
    std::map<std::string, Failure> started_;  ///< by id
};

}  // namespace agentbox
