#include "cli/stored_names.hpp"

#include "host/profile_store.hpp"
#include "plan/stored_image.hpp"
#include "service/control/registry.hpp"

namespace agentbox {
namespace {

using Names = std::vector<std::string>;

Names profiles(const Host& host) {
    Names names;
    for (const BuiltinProfile& profile : builtin_profiles()) names.emplace_back(profile.name);
    for (const auto& [name, file] : DiskProfiles(host).installed()) names.push_back(name);
    return names;
}

Names entries(const Host& host, const Path& folder) {
    Names names;
    for (const DirEntry& entry : host.files->list(folder)) {
        if (!entry.name.starts_with('.')) names.push_back(entry.name);
    }
    return names;
}

}  // namespace

Names stored_names_for(std::string_view taker) {
    const Host host = probe_host();
    if (taker == "--profile" || taker == "profile") return profiles(host);
    if (taker == "--home") return entries(host, host.own.data / "homes");
    if (taker == "changes") return entries(host, host.own.state / "changes");
    if (taker == "--image" || taker == "image") return stored_image_names(*host.files, host.own);
    if (taker == "--pool" || taker == "pool") return service::Registry().names(service::Kind::pool);
    if (taker == "exec" || taker == "stop") return service::Registry().names(service::Kind::sandbox);
    if (taker != "net") return {};
    Names names = service::Registry().names(service::Kind::sandbox);
    for (const std::string& id : entries(host, host.own.state / "net")) names.push_back(id);
    return names;
}

}  // namespace agentbox
