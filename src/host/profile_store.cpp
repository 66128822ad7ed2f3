#include "host/profile_store.hpp"

#include <cstring>

#include "sys/error.hpp"

namespace agentbox {

std::map<std::string, std::string> DiskProfiles::installed() const {
    constexpr std::string_view suffix = ".toml";
    std::map<std::string, std::string> profiles;
    for (const Path& folder : {host_.own.config / "profiles", Path("/etc/agentbox/profiles")}) {
        for (const DirEntry& entry : host_.files->list(folder)) {
            if (!entry.name.ends_with(suffix) || entry.name.starts_with('.')) continue;
            profiles.emplace(entry.name.substr(0, entry.name.size() - suffix.size()),
                             (folder / entry.name).str());
        }
    }
    return profiles;
}

std::string DiskProfiles::read(const std::string& path) const {
    auto text = read_file(AT_FDCWD, path.starts_with("~/") ? host_.expand(path, {}).str() : path,
                          largest_profile_bytes);
    if (text) return std::move(*text);
    if (errno == EFBIG)
        fail("the profile {} is larger than the limit of {}", path, to_text(Bytes{largest_profile_bytes}));
    fail("cannot read the profile {}: {}; 'agentbox profile list' shows the named ones", path,
         std::strerror(errno));
}

}  // namespace agentbox
