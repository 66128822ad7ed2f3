// Queries to the sandbox's resolver.

#include <ares.h>

#include <bit>

#include "gate/confined/dns/query.hpp"
#include "target.hpp"

namespace agentbox::fuzz {
namespace {

/// Whether c-ares, as a client, finds `wanted` in the reply.
bool client_reads(const std::string& reply, const IpAddress& wanted) {
    ares_addrttl found{};
    int count = 1;
    const int outcome = ares_parse_a_reply(reinterpret_cast<const unsigned char*>(reply.data()),
                                           static_cast<int>(reply.size()), nullptr, &found, &count);
    return outcome == ARES_SUCCESS && count == 1 &&
           std::bit_cast<std::array<uint8_t, 4>>(found.ipaddr) == wanted.last_four();
}

void check_dns(std::string_view packet) {
    constexpr size_t header_size = 12;
    constexpr size_t record_size = 16;
    const auto query = gate::DnsQuery::parse(packet);
    if (!query) return;
    const IpAddress address = IpAddress::from_v4({127, 77, 0, 1});
    for (const std::string& reply : {query->no_such_name(), query->answer({}), query->answer(address)}) {
        require(reply.starts_with(packet.substr(0, 2)), "a reply has the query's id");
        require(reply.size() <= packet.size() + record_size, "a reply is at most one record longer");
        require(!gate::DnsQuery::parse(reply), "a reply is never answered");
    }
    // A compressed question can point at bytes that the reply does not repeat. No client sends one.
    const auto& name = query->name();
    const bool is_plain =
        packet.find_first_of("\xc0\xc1\xc2\xc3\xc4\xc5\xc6\xc7\xc8\xc9\xca\xcb\xcc\xcd\xce\xcf",
                             header_size) == std::string_view::npos;
    if (name && !name->address() && is_plain)
        require(client_reads(query->answer(address), address), "a client reads the address in the answer");
}

const Target dns("dns", check_dns);

}  // namespace
}  // namespace agentbox::fuzz
