// What clients and servers say over the socket of a named sandbox or a pool.

#include "service/control/protocol.hpp"
#include "wire_format.hpp"

namespace agentbox::control {
namespace {

using namespace fuzz;

void check_control(std::string_view bytes) {
    const auto message = check_wire_format(bytes, encode, decode);
    const auto* exec = message ? std::get_if<Exec>(&*message) : nullptr;
    if (exec == nullptr) return;
    // The server lays these over its policy, and nothing says that a value has its key's type.
    Policy policy;
    for (const PlacedSetting& placed : exec->settings) {
        accepted([&] {
            apply_setting(policy, placed.setting, {"client", placed.origin.folder});
            return true;
        });
    }
}

std::vector<std::string> sample_messages() {
    auto samples = blank_messages<Message>(encode);
    samples.push_back(encode(Exec{.spawn = {.arguments = {"ls", "-l"}},
                                  .settings = {{setting_from_assignment("limits.timeout=5s"), {"--timeout"}},
                                               {setting_from_assignment("environment.set.A=b"), {"-e"}}},
                                  .callers_variables = {{"TERM", "dumb"}},
                                  .callers_folder = Path("/project")}));
    samples.push_back(encode(Started{Duration(5), Bytes{9}}));
    return samples;
}

const Target control_socket("control", check_control, sample_messages);

}  // namespace
}  // namespace agentbox::control
