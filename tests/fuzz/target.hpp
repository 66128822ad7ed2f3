#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/error.hpp"

namespace agentbox::fuzz {

/// Defining one adds it to the binary. Its written seeds are in seeds/NAME.txt.
struct Target {
    using Check = void (*)(std::string_view input);
    /// Seeds for a binary format, made by its own encoder so that they cannot go stale.
    using Samples = std::vector<std::string> (*)();

    Target(std::string_view name, Check its_check, Samples its_samples = nullptr);

    Check check;
    Samples samples;
};

/// Ends the run, as a crash does, unless the property holds.
void require(bool holds, std::string_view property);

/// The result of `parse`, or nothing if it refuses with one of our messages. Any other exception is a
/// finding.
template <typename Parse>
auto accepted(Parse parse) -> std::optional<decltype(parse())> {
    try {
        return parse();
    } catch (const Error& error) {
        require(*error.what() != '\0', "a refusal gives a reason");
        return std::nullopt;
    }
}

using Pieces = std::vector<std::string_view>;
/// `bytes` in short pieces. The cuts follow from the bytes, so a finding repeats and a seed stays readable.
Pieces cut_up(std::string_view bytes);

/// Takes the text up to the first newline off the front of `input`.
std::string_view take_line(std::string_view& input);

inline bool holds(std::string_view text, std::string_view piece) {
    return text.find(piece) != std::string_view::npos;
}

}  // namespace agentbox::fuzz
