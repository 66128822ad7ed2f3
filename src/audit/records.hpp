#pragma once

// What the audit log says about a command. Each function gives a JSON object, free of the secrets that
// the redactor knows, and well under the longest line that the log allows.

#include "audit/redactor.hpp"
#include "audit/script.hpp"
#include "lifecycle/result.hpp"

namespace agentbox {

struct StartFacts {
    const std::string& id;
    const Host& host;
    const std::vector<std::string>& command;
    const Policy* policy = nullptr;      ///< null if there was none to be had
    std::string* policy_hash = nullptr;  ///< kept from one record to the next; empty until it is known
    const Plan* plan = nullptr;          ///< null if the run was refused before it had one
    Path folder;
    std::optional<audit::LiveFolders> live;
    std::optional<pid_t> client;  ///< the process that asked for the command, if it is not this one
    std::optional<Path> callers_folder;
    bool knows_secrets = false;  ///< otherwise the arguments are left out
};

/// Something that happens to a running sandbox, such as a change of its rules.
struct SandboxEvent {
    std::string_view name;
    std::string id;
    std::map<std::string, std::string> members;
    std::optional<pid_t> client;  ///< the process that asked for it
    bool may_be_refused = true;
};

std::string event_record(const SandboxEvent& event, const audit::Redactor& redactor);
std::string start_record(const StartFacts& facts, const audit::Redactor& redactor);
std::string end_record(const Result& result, const audit::Redactor& redactor);

}  // namespace agentbox
