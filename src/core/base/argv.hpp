#pragma once

#include <string>
#include <vector>

namespace agentbox {

/// Arguments or variables as exec takes them. The pointers last as long as `strings` does.
inline std::vector<char*> to_pointers(const std::vector<std::string>& strings) {
    std::vector<char*> pointers;
    pointers.reserve(strings.size() + 1);
    for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
    pointers.push_back(nullptr);
    return pointers;
}

}  // namespace agentbox
