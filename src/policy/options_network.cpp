// The table's rows for the network and credentials.

#include "policy/bindings.hpp"

namespace agentbox {

std::vector<Option> network_options() {
    using enum ValueType;
    return {
        {"network.mode",
         {{"--net", "MODE"}},
         "none or allowlist",
         bind::choice(FIELD(network.mode), {"none", "allowlist"})},
        {"network.allow", {{"--allow-net", "RULE"}}, "", bind::refused(list)},
        {"network.deny", {{"--deny-net", "RULE"}}, "", bind::refused(list)},
        {"network.resolve", {{"--resolve", "HOST=ADDRESS"}}, "", bind::refused(list)},
        {"network.host_ports", {{"--host-port", "PORT"}}, "", bind::refused(numbers)},
        {"network.publish", {{"--publish", "HOSTPORT[:PORT]"}}, "", bind::refused(numbers)},
        {"network.sockets", {{"--socket", "PATH"}}, "", bind::refused(list)},
        {"network.ca_files", {{"--ca-file", "FILE"}}, "", bind::refused(list)},
        {"credentials", {{"--secret", "NAME@HOST[:PORT]"}}, "", bind::refused(records)},
        {"limits.net_rate", {}, "", bind::refused(quantity)},
        {"limits.net_bytes", {}, "", bind::refused(quantity)},
        {"limits.requests_per_minute", {}, "", bind::refused(quantity)},
        {"limits.requests", {}, "", bind::refused(quantity)},
    };
}

}  // namespace agentbox
