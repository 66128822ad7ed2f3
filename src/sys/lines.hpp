#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

namespace agentbox {

/// Each with its newline, if it has one.
inline std::vector<std::string_view> lines_of(std::string_view text) {
    std::vector<std::string_view> lines;
    for (; !text.empty(); text.remove_prefix(lines.back().size()))
        lines.push_back(text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1));
    return lines;
}

}  // namespace agentbox
