// The table's rows for the root and for devices.

#include "policy/bindings.hpp"
#include "policy/grant.hpp"
#include "policy/image_name.hpp"

namespace agentbox {
namespace {

// For both, the empty text takes back what an earlier layer set.

Binding root_folder() {
    Binding binding = bind::text(FIELD(filesystem.rootfs));
    binding.assign = [](Policy& policy, const Value& value, const Origin& origin) {
        const auto& folder = std::get<std::string>(value);
        policy.filesystem.rootfs = folder.empty() ? folder : origin.anchor(folder);
    };
    return binding;
}

void require_image_name_or_none(const std::string& name) {
    if (!name.empty()) require_image_name(name);
}

}  // namespace

std::vector<Option> root_options() {
    return {
        {"filesystem.rootfs",
         {{"--rootfs", "DIR"}},
         "use this folder as the read-only root filesystem",
         root_folder()},
        {"filesystem.image",
         {{"--image", "NAME"}},
         "use this imported image as the read-only root filesystem",
         bind::text(FIELD(filesystem.image), require_image_name_or_none)},
        {"filesystem.devices",
         {{"--device", "PATH[:DEST]"}},
         "give access to a device node of the host",
         bind::list_of(FIELD(filesystem.devices), parse_grant, format_grant)},
        {"filesystem.gpu",
         {{"--gpu"}},
         "give access to the NVIDIA and DRI render nodes, with the driver's libraries",
         bind::boolean(FIELD(filesystem.gpu))},
    };
}

}  // namespace agentbox
