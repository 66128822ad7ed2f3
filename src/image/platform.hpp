#pragma once

#include <string>
#include <string_view>

namespace agentbox::image {

/// In the names that Go, and so OCI, has for them.
struct Platform {
    std::string os;
    std::string architecture;
    std::string variant;  ///< empty for any
};

Platform own_platform();
/// OS/ARCH[/VARIANT]
Platform parse_platform(std::string_view text);
std::string name_of(const Platform& platform);
/// What an image leaves unsaid suits everyone.
bool suits(const Platform& offered, const Platform& wanted);

}  // namespace agentbox::image
