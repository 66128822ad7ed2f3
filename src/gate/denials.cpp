#include "gate/denials.hpp"

#include <utility>

#include "gate/failure.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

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
    const std::scoped_lock lock(mutex_);
    std::vector<Entry>& entries = recorded_.entries;
    const auto known = positions_.find({refusal.target, refusal.hint});
    if (known != positions_.end()) {
        ++entries[known->second].count;
    } else if (entries.size() == most_entries) {
        ++recorded_.omitted;
    } else {
        positions_[{refusal.target, refusal.hint}] = entries.size();
        entries.push_back({refusal.target, refusal.hint, 1});
        tell(describe(refusal));
    }
}

void Denials::enforce(const Objection& objection) {
    if (!objection) return;
    record(*objection);
    throw Failure(Status::forbidden, describe(*objection));
}

void Denials::defer(const Refusal& refusal) {
    const std::scoped_lock lock(mutex_);
    if (deferred_.size() == most_entries) return record(refusal);
    deferred_.emplace(refusal.target, refusal);
}

void Denials::cancel_deferred(const std::string& target) {
    const std::scoped_lock lock(mutex_);
    deferred_.erase(target);
}

void Denials::warn(const std::string& message) {
    const std::scoped_lock lock(mutex_);
    if (contains(recorded_.failures, message)) return;
    if (recorded_.failures.size() < most_entries) {
        recorded_.failures.push_back(message);
    } else {
        ++recorded_.omitted_failures;
    }
    tell(message);
}

void Denials::tell(const std::string& message) {
    if (told_.size() > most_lines || !told_.insert(message).second) return;
    untold_.push_back(told_.size() > most_lines
                          ? "further network denials are listed only in the result; see --result"
                          : message);
    set_muted(is_muted_);
}

void Denials::set_muted(bool is_muted) {
    const std::scoped_lock lock(mutex_);
    is_muted_ = is_muted;
    if (is_muted) return;
    for (const std::string& message : std::exchange(untold_, {})) notice(message);
}

Denials::Taken Denials::take() {
    const std::scoped_lock lock(mutex_);
    for (const auto& [target, refusal] : std::exchange(deferred_, {})) record(refusal);
    positions_.clear();
    told_.clear();
    return std::exchange(recorded_, {});
}

}  // namespace agentbox::gate
