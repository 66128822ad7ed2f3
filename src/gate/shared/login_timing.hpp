#pragma once

#include <chrono>

namespace agentbox::gate {

/// How long the end of a run waits for a refresh that is under way. The server may have retired the old
/// token already, so the login would end with the run.
constexpr std::chrono::seconds patience_with_last_refresh{10};

}  // namespace agentbox::gate
