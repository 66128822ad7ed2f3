#pragma once

// What `agentbox audit` prints. The log may have been edited, so nothing here relies on a record's shape.

#include "audit/reader.hpp"

namespace agentbox::audit {

enum class Form { text, json };

/// The last `most` runs, oldest first.
std::string list_runs(const LogReader& log, uint64_t most, Form form);
/// `wanted` is an id, the start of only one, or "last". Throws.
std::string show_run(const LogReader& log, const std::string& wanted, Form form);
std::string describe(const ChainReport& report, Form form);

}  // namespace agentbox::audit
