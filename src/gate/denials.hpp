#pragma once

#include <map>
#include <mutex>
#include <set>

#include "policy/net_decision.hpp"

namespace agentbox::gate {

/// What was refused, for stderr and the result. The sandbox chooses the entries, so all is bounded.
/// Safe from any thread.
class Denials {
public:
    struct Entry {
        std::string target;
        std::string hint;
        uint64_t count = 0;
    };
    struct Taken {
        std::vector<Entry> entries;
        uint64_t omitted = 0;
        std::vector<std::string> failures;  ///< what `warn` was given, each once
        uint64_t omitted_failures = 0;
    };

    void record(const Refusal& refusal);
    /// Records an objection, if there is one, and throws it as a Failure.
    void enforce(const Objection& objection);
    /// For a name that was answered only so that its connection can be asked about. It counts as denied
    /// if no connection comes.
    void defer(const Refusal& refusal);
    void cancel_deferred(const std::string& target);
    /// Tells the caller once of trouble that is no denial.
    void warn(const std::string& message);
    /// Keeps messages back, while a prompt is on the screen.
    void set_muted(bool is_muted);

    /// What was recorded since the last call.
    Taken take();

private:
    void tell(const std::string& message);

    std::recursive_mutex mutex_;
    Taken recorded_;
    std::map<std::pair<std::string, std::string>, size_t> positions_;
    std::map<std::string, Refusal> deferred_;
    std::set<std::string> told_;
    std::vector<std::string> untold_;
    bool is_muted_ = false;
};

}  // namespace agentbox::gate
