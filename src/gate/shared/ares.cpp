#include "gate/shared/ares.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include <cstring>
#include <functional>

#include "core/base/error.hpp"
#include "gate/shared/socket_address.hpp"

namespace agentbox::gate {
namespace {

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

void follow_socket(void* argument, ares_socket_t socket, int reads, int writes) {
    const int epoll = *static_cast<int*>(argument);
    epoll_event wanted{(reads != 0 ? EPOLLIN : 0U) | (writes != 0 ? EPOLLOUT : 0U), {.fd = socket}};
    epoll_ctl(epoll, EPOLL_CTL_DEL, socket, nullptr);
    if (wanted.events != 0) epoll_ctl(epoll, EPOLL_CTL_ADD, socket, &wanted);
}

}  // namespace

Lookup::Lookup(const HostName& name, Source source, const std::vector<Endpoint>& servers, int epoll)
    : epoll_(epoll) {
    std::string order = source == Source::hosts_file ? "f" : "b";
    ares_options options{.timeout = 2000,
                         .tries = 2,
                         .ndomains = 0,
                         .lookups = order.data(),
                         .sock_state_cb = follow_socket,
                         .sock_state_cb_data = &epoll_};
    ares_channel made = nullptr;
    int status = ares_init_options(
        &made, &options,
        ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_DOMAINS | ARES_OPT_LOOKUPS | ARES_OPT_SOCK_STATE_CB);
    channel_.reset(made);
    std::string list;
    for (const Endpoint& server : servers) list += (list.empty() ? "" : ",") + server.str();
    if (status == ARES_SUCCESS && !list.empty()) status = ares_set_servers_ports_csv(made, list.c_str());
    if (status != ARES_SUCCESS) fail("cannot look up {}: {}", name.str(), ares_strerror(status));
    // Sorting would connect a socket to each address before it has been judged.
    const ares_addrinfo_hints hints{.ai_flags = ARES_AI_NOSORT, .ai_family = AF_UNSPEC};
    ares_getaddrinfo(made, name.str().c_str(), nullptr, &hints, take_answer, &result_);
}

bool Lookup::advance() {
    epoll_event ready{};
    const bool has_ready = epoll_wait(epoll_, &ready, 1, 0) == 1;
    ares_process_fd(channel_.get(), (ready.events & ~EPOLLOUT) != 0 ? ready.data.fd : ARES_SOCKET_BAD,
                    (ready.events & EPOLLOUT) != 0 ? ready.data.fd : ARES_SOCKET_BAD);
    return has_ready;
}

std::vector<Endpoint> Lookup::servers() const {
    constexpr uint16_t dns_port = 53;
    std::vector<Endpoint> servers;
    ares_addr_port_node* first = nullptr;
    ares_get_servers_ports(channel_.get(), &first);
    for (const ares_addr_port_node* node = first; node != nullptr; node = node->next) {
        IpAddress address = IpAddress::from_v4({});
        const size_t size = node->family == AF_INET ? sizeof(in_addr) : sizeof(in6_addr);
        std::memcpy(address.bytes.end() - size, &node->addr, size);
        servers.push_back(
            {HostName(address), node->udp_port != 0 ? static_cast<uint16_t>(node->udp_port) : dns_port});
    }
    ares_free_data(first);
    return servers;
}

}  // namespace agentbox::gate
