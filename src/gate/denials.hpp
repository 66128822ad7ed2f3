#pragma once

#include <map>
#include <set>

#include "policy/net_decision.hpp"

namespace agentbox::gate {

/// What was refused, for stderr and the result. The sandbox chooses the entries, so all is bounded.
class Denials {
public:
    struct Entry {
        std::string target;
        std::string hint;
        uint64_t count = 0;
    };

    void record(const Refusal& refusal);
    /// Records an objection, if there is one, and throws it as a Failure.
    void enforce(const Objection& objection);
    /// Tells the caller once of trouble that is no denial.
    void warn(const std::string& message);

    const std::vector<Entry>& entries() const { return entries_; }
    uint64_t omitted() const { return omitted_; }

private:
    std::vector<Entry> entries_;
    std::map<std::pair<std::string, std::string>, size_t> positions_;
    uint64_t omitted_ = 0;
    std::set<std::string> told_;
};

}  // namespace agentbox::gate
