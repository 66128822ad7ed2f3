#include "image/platform.hpp"

#include <sys/utsname.h>

#include "core/base/error.hpp"
#include "sys/text.hpp"

namespace agentbox::image {

Platform own_platform() {
    constexpr std::pair<std::string_view, std::string_view> go_names[] = {{"x86_64", "amd64"},
                                                                          {"aarch64", "arm64"},
                                                                          {"i686", "386"},
                                                                          {"armv7l", "arm"},
                                                                          {"loongarch64", "loong64"}};
    utsname system{};
    uname(&system);
    for (const auto& [machine, name] : go_names) {
        if (machine == system.machine) return {"linux", std::string(name)};
    }
    return {"linux", system.machine};
}

Platform parse_platform(std::string_view text) {
    std::vector<std::string_view> parts = split(text, '/');
    if (parts.size() != 2 && parts.size() != 3)
        fail("'{}' is not OS/ARCH[/VARIANT], such as linux/arm64", text);
    parts.resize(3);
    return {std::string(parts[0]), std::string(parts[1]), std::string(parts[2])};
}

std::string name_of(const Platform& platform) {
    return fmt::format("{}/{}{}{}", platform.os, platform.architecture, platform.variant.empty() ? "" : "/",
                       platform.variant);
}

bool suits(const Platform& offered, const Platform& wanted) {
    const auto agree = [](const std::string& a, const std::string& b) {
        return a.empty() || b.empty() || a == b;
    };
    return agree(offered.os, wanted.os) && agree(offered.architecture, wanted.architecture) &&
           agree(offered.variant, wanted.variant);
}

}  // namespace agentbox::image
