#include "gate/denials.hpp"

#include "gate/failure.hpp"

namespace agentbox::gate {
namespace {

constexpr size_t most_entries = 1000;
constexpr size_t most_lines = 20;

std::string describe(const Refusal& refusal) {
    return fmt::format("denied {}: {}; {}{}", refusal.target, refusal.reason,
                       refusal.hint.starts_with("--") ? "allow it with " : "", refusal.hint);
}

}  // namespace

void Denials::record(const Refusal& refusal) {
    const auto known = positions_.find({refusal.target, refusal.hint});
    if (known != positions_.end()) {
        ++entries_[known->second].count;
    } else if (entries_.size() == most_entries) {
        ++omitted_;
    } else {
        positions_[{refusal.target, refusal.hint}] = entries_.size();
        entries_.push_back({refusal.target, refusal.hint, 1});
        warn(describe(refusal));
    }
}

void Denials::enforce(const Objection& objection) {
    if (!objection) return;
    record(*objection);
    throw Failure(Status::forbidden, describe(*objection));
}

void Denials::warn(const std::string& message) {
    if (told_.size() > most_lines || !told_.insert(message).second) return;
    notice(told_.size() > most_lines ? "further network denials are listed only in the result; see --result"
                                     : message);
}

}  // namespace agentbox::gate
