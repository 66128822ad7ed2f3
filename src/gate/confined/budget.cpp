#include "gate/confined/budget.hpp"

#include <fmt/format.h>

namespace agentbox::gate {

Refusal limit_reached(const std::string& target, std::string_view key, const std::string& limit,
                      const std::string& doubled) {
    return {target, fmt::format("limits.{} of {} is reached", key, limit),
            fmt::format("--set limits.{}={}", key, doubled)};
}

size_t Budget::grant(size_t wanted, Clock::time_point now) {
    if (limits_.bytes) wanted = std::min(wanted, limits_.bytes->count - bytes_);
    if (!limits_.rate) return wanted;

    // A token bucket that holds a tenth of a second, so that a pause earns no burst.
    const auto rate = static_cast<double>(limits_.rate->count);
    const double capacity = std::max(rate / 10, 1.0);
    credit_ = std::min(capacity, credit_ + rate * std::chrono::duration<double>(now - credited_at_).count());
    credited_at_ = now;
    // Waiting for a tenth of the bucket keeps a busy connection from moving a byte at a time.
    return credit_ < capacity / 10 ? 0 : std::min(wanted, static_cast<size_t>(credit_));
}

void Budget::spend(size_t bytes) {
    bytes_ += bytes;
    credit_ -= static_cast<double>(bytes);
}

Objection Budget::judge_bytes(const std::string& target) const {
    if (!limits_.bytes || bytes_ < limits_.bytes->count) return std::nullopt;
    return limit_reached(target, "net_bytes", to_text(*limits_.bytes),
                         to_text(Bytes{2 * limits_.bytes->count}));
}

Objection Budget::admit_request(const std::string& target, Clock::time_point now) {
    if (auto refusal = judge_bytes(target)) return refusal;
    if (const auto most = limits_.requests; most && requests_ >= *most)
        return limit_reached(target, "requests", to_text(*most), to_text(2 * *most));
    if (const auto most = limits_.requests_per_minute) {
        while (!last_minute_.empty() && now - last_minute_.front() >= std::chrono::minutes(1))
            last_minute_.pop_front();
        if (last_minute_.size() >= *most)
            return limit_reached(target, "requests_per_minute", to_text(*most), to_text(2 * *most));
        last_minute_.push_back(now);
    }
    ++requests_;
    return std::nullopt;
}

Objection Budget::open_stream() {
    const auto most = limits_.connections;
    if (++streams_ <= most.value_or(UINT64_MAX)) return std::nullopt;
    return limit_reached("a further HTTP/2 stream", "connections", to_text(*most), to_text(2 * *most));
}

}  // namespace agentbox::gate
