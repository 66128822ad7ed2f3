#pragma once

#include <string>
#include <vector>

#include "policy/units.hpp"

namespace agentbox {

struct AuditPolicy {
    bool enabled = true;
    bool required = false;  ///< nothing runs unless the log can be written
    bool trace = false;
    Limit<Bytes> max_size = Bytes{uint64_t{64} << 20};  ///< of one file, before it rotates
    Limit<uint64_t> max_files = 8;
};

/// A rule as it was written, and the file and line or the flag that it came from.
struct WrittenRule {
    std::string text;
    std::string origin;
};

struct CommandPolicy {
    std::vector<WrittenRule> allow;  ///< empty: every program
    std::vector<WrittenRule> deny_patterns;
};

struct ApprovalPolicy {
    bool ask = false;
    std::string command;
    Limit<Duration> timeout = std::chrono::seconds(60);
};

struct FindingsPolicy {
    bool end_run = false;
};

}  // namespace agentbox
