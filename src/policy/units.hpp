#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/limits.hpp"

namespace agentbox {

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
