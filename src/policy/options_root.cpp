#include "policy/bindings.hpp"

namespace agentbox {

std::vector<Option> root_options() {
    using enum ValueType;
    return {
        {"filesystem.rootfs", {{"--rootfs", "DIR"}}, "", bind::refused(text)},
        {"filesystem.image", {{"--image", "NAME"}}, "", bind::refused(text)},
        {"filesystem.devices", {{"--device", "PATH"}}, "", bind::refused(list)},
        {"filesystem.gpu", {{"--gpu"}}, "", bind::refused(boolean)},
    };
}

}  // namespace agentbox
