#include "supervisor/publish_hint.hpp"

#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

using namespace std::chrono_literals;

constexpr size_t most_hints_when_named = 8;

/// Tests mostly let the kernel choose their port, which it does from here on.
Clock::duration patience_with(uint16_t port) {
    constexpr uint16_t first_ephemeral = 32768;
    return port < first_ephemeral ? 1s : 2s;
}

bool is_reachable(uint16_t port, const Supervisor& supervisor) {
    return any_of(supervisor.plan().listeners, [&](const Listener& own) { return own.port == port; }) ||
           supervisor.services().serves_port(port);
}

}  // namespace

void PublishHint::watch(Poller& poller, Supervisor& supervisor) {
    if (!supervisor.plan().abilities.has_namespaces || !supervisor.is_ready() || supervisor.is_ending() ||
        supervisor.holds_streams() || hints_ >= (policy_.is_named ? most_hints_when_named : 1))
        return;
    if (!next_look_) next_look_ = Clock::now() + pause_between_port_looks;
    poller.at(*next_look_, [this, &supervisor] { look(supervisor); });
}

void PublishHint::look(Supervisor& supervisor) {
    const auto now = Clock::now();
    // After a rest, an open port may be another test's.
    if (now > *std::exchange(next_look_, std::nullopt) + pause_between_port_looks * 4) open_since_.clear();
    const std::vector<uint16_t> ports = supervisor.listening_ports();
    std::erase_if(open_since_, [&](const auto& open) { return !contains(ports, open.first); });
    for (const uint16_t port : ports) {
        if (named_.contains(port) || is_reachable(port, supervisor)) continue;
        if (now - open_since_.try_emplace(port, now).first->second < patience_with(port)) continue;
        named_.insert(ports.begin(), ports.end());  // a server's other ports are no news
        ++hints_;
        return notice(fmt::format(
            "port {0} is open inside the sandbox only; to reach it from the host, add {1}--publish {0}{2}",
            port, policy_.network.mode == NetworkMode::none ? "--net allowlist " : "",
            policy_.is_named ? " to `agentbox start`" : ""));
    }
}

}  // namespace agentbox
