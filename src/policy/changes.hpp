#pragma once

#include <string>
#include <vector>

#include "policy/units.hpp"

namespace agentbox {

enum class OnExit { discard, keep, apply };

/// One PATH:DEST. Both are as written: they may start with "~" or be relative.
struct Export {
    std::string path;         ///< inside the sandbox
    std::string destination;  ///< on the host
};

/// What becomes of the command's writes to a `cow` or `copy` workspace.
struct ChangesPolicy {
    OnExit on_exit = OnExit::discard;
    std::vector<Export> exports;
    bool hold_findings = false;

    // Of one run's changes, and of each export
    Limit<Bytes> max_size = Bytes{uint64_t{2} << 30};
    Limit<uint64_t> max_files = 200'000;

    // Of all that is kept
    Limit<Duration> max_age = std::chrono::days(14);
    Limit<Bytes> max_total = Bytes{uint64_t{8} << 30};
};

}  // namespace agentbox
