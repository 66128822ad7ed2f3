#include "gate/lookup.hpp"

#include <ares.h>
#include <poll.h>

#include <algorithm>
#include <functional>
#include <memory>

#include "core/base/error.hpp"
#include "gate/socket_address.hpp"

namespace agentbox::gate {
namespace {

using Channel = std::unique_ptr<ares_channeldata, void (*)(ares_channel)>;

int open_channel(Channel& channel, const std::vector<Endpoint>& servers) {
    ares_options options{.timeout = 2000, .tries = 2, .ndomains = 0};
    ares_channel made = nullptr;
    const int status =
        ares_init_options(&made, &options, ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_DOMAINS);
    channel.reset(made);
    if (status != ARES_SUCCESS || servers.empty()) return status;
    std::string list;
    for (const Endpoint& server : servers) list += (list.empty() ? "" : ",") + server.str();
    return ares_set_servers_ports_csv(made, list.c_str());
}

void take_answer(void* argument, int status, int /*timeouts*/, ares_addrinfo* answer) {
    LookupResult& result = static_cast<std::optional<LookupResult>*>(argument)->emplace();
    for (auto* node = answer == nullptr ? nullptr : answer->nodes; node != nullptr; node = node->ai_next) {
        if (const auto address = ip_address_of(node->ai_addr)) result.addresses.push_back(*address);
    }
    if (answer != nullptr) ares_freeaddrinfo(answer);
    std::stable_partition(result.addresses.begin(), result.addresses.end(), std::mem_fn(&IpAddress::is_v4));
    if (result.addresses.empty())
        result.error = ares_strerror(status == ARES_SUCCESS ? ARES_ENODATA : status);
}

void process_events(ares_channel channel) {
    constexpr int tick_ms = 50;
    std::array<ares_socket_t, ARES_GETSOCK_MAXNUM> sockets{};
    const auto wanted = static_cast<unsigned>(ares_getsock(channel, sockets.data(), sockets.size()));
    std::vector<pollfd> polled;
    for (size_t i = 0; i < sockets.size(); ++i) {
        const int events = ((wanted >> i & 1U) != 0 ? POLLIN : 0) |
                           ((wanted >> (i + sockets.size()) & 1U) != 0 ? POLLOUT : 0);
        if (events != 0) polled.push_back({sockets.at(i), static_cast<short>(events), 0});
    }
    poll(polled.data(), polled.size(), tick_ms);
    for (const pollfd& each : polled) {
        ares_process_fd(channel, (each.revents & ~POLLOUT) != 0 ? each.fd : ARES_SOCKET_BAD,
                        (each.revents & POLLOUT) != 0 ? each.fd : ARES_SOCKET_BAD);
    }
    ares_process_fd(channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);  // for the timeouts
}

}  // namespace

LookupResult look_up(const HostName& name, const std::vector<Endpoint>& servers,
                     const std::atomic<bool>& abandon) {
    std::optional<LookupResult> result;  // outlives the channel, whose end calls take_answer
    Channel channel(nullptr, ares_destroy);
    const int status = open_channel(channel, servers);
    if (status != ARES_SUCCESS) return {{}, ares_strerror(status)};
    // Sorting would connect a socket to each address before it has been judged.
    const ares_addrinfo_hints hints{.ai_flags = ARES_AI_NOSORT, .ai_family = AF_UNSPEC};
    if (!abandon) ares_getaddrinfo(channel.get(), name.str().c_str(), nullptr, &hints, take_answer, &result);
    while (!result && !abandon) process_events(channel.get());
    return result.value_or(LookupResult{{}, "the run is over"});
}

}  // namespace agentbox::gate
