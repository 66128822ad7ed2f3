#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace agentbox::mcp {

/// The start and the end of a stream: a build names what it does first, and what went wrong last.
class Excerpt {
public:
    void add(std::string_view bytes);
    bool is_cut() const { return left_out_ > 0; }
    bool holds(std::string_view piece) const { return bytes_.find(piece) != std::string::npos; }
    /// As UTF-8, and forgets it. If `may_go_on`, half a character at the end waits for its rest.
    std::string take(bool may_go_on);

private:
    std::string bytes_;
    uint64_t left_out_ = 0;  ///< in the middle of `bytes_`
};

/// `bytes` without a character that was cut at its end.
std::string_view to_whole_characters(std::string_view bytes);

}  // namespace agentbox::mcp
