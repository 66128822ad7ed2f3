#pragma once

// What `agentbox changes` reports, as text for a person or one line of JSON.

#include "workspace/store.hpp"

namespace agentbox {

std::string runs_as_text(const std::vector<RunSummary>& runs);
std::string runs_as_json(const std::vector<RunSummary>& runs);

std::string changes_as_text(const Changes& changes);
std::string changes_as_json(const RunSummary& run, const Changes& changes);

std::string outcome_as_json(const ApplyOutcome& outcome, const std::string& id);

}  // namespace agentbox
