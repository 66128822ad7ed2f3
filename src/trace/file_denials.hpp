#pragma once

#include "lifecycle/result.hpp"
#include "trace/advisor.hpp"
#include "trace/trace_log.hpp"

namespace agentbox {

/// The misses that the host could have served, without the probes that programs make in passing.
/// This looks at the host's files, so it must not be something that the sandbox waits for.
CappedList<Denial> find_file_denials(const TraceLog& log, const Plan& plan, const Host& host,
                                     const Advisor& advisor);

}  // namespace agentbox
