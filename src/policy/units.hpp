#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace agentbox {

struct Bytes {
    uint64_t count = 0;
    bool operator==(const Bytes&) const = default;
};
using Duration = std::chrono::milliseconds;
struct Cpus {
    uint64_t thousandths = 0;
    uint64_t rounded_up() const { return (thousandths + 999) / 1000; }
    bool operator==(const Cpus&) const = default;
};

/// Empty means no limit.
template <typename Unit>
using Limit = std::optional<Unit>;

// The parsers throw an Error that shows valid forms. The formatters write what the parsers read.
Bytes parse_size(std::string_view text);
Duration parse_duration(std::string_view text);
uint64_t parse_count(std::string_view text);
Cpus parse_cpus(std::string_view text);

std::string to_text(Bytes size);
std::string to_text(Duration duration);
std::string to_text(uint64_t count);
std::string to_text(Cpus cpus);

}  // namespace agentbox
