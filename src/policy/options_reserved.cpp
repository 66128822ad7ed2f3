// Names that are set aside. A profile that uses one must fail rather than run with less than it asked for.

#include "policy/bindings.hpp"

namespace agentbox {

std::vector<Option> reserved_options() {
    using enum ValueType;
    const auto no_audit = [](const std::string&) { return Setting{"audit.enabled", false}; };
    const auto only_off = [](Policy&, const Value& value, const Origin&) {
        if (std::get<bool>(value)) fail("this version of agentbox keeps no audit log; remove the setting");
    };
    return {
        {"filesystem.rootfs", {{"--rootfs", "DIR"}}, "", bind::refused(text)},
        {"filesystem.image", {{"--image", "NAME"}}, "", bind::refused(text)},
        {"filesystem.devices", {{"--device", "PATH"}}, "", bind::refused(list)},
        {"filesystem.gpu", {{"--gpu"}}, "", bind::refused(boolean)},
        {"commands.allow", {{"--allow-command", "NAME"}}, "", bind::refused(list)},
        {"commands.deny_patterns", {}, "", bind::refused(list)},
        {"approval.ask", {{"--ask"}}, "", bind::refused(boolean)},
        {"approval.command", {}, "", bind::refused(text)},
        {"audit.trace", {{"--trace"}}, "", bind::refused(boolean)},
        {"audit.enabled", {{"--no-audit", "", no_audit}}, "", {boolean, only_off}},
        {"microvm.accel", {}, "", bind::refused(text)},
        {"microvm.kernel", {}, "", bind::refused(text)},
    };
}

}  // namespace agentbox
