#include "gate/confined/dns/query.hpp"

#include <ares.h>
#include <arpa/nameser.h>

#include <cstring>

namespace agentbox::gate {
namespace {

constexpr unsigned https_record = 65;

void append_number(std::string& packet, uint32_t value, int size) {
    while (size-- > 0) packet += static_cast<char>(value >> (8 * size));
}

}  // namespace

std::optional<DnsQuery> DnsQuery::parse(std::string_view packet) {
    HEADER header{};
    if (packet.size() <= sizeof header) return std::nullopt;
    std::memcpy(&header, packet.data(), sizeof header);
    if (header.qr != 0 || header.opcode != ns_o_query || ntohs(header.qdcount) != 1) return std::nullopt;

    const auto* bytes = reinterpret_cast<const unsigned char*>(packet.data());
    char* text = nullptr;
    long length = 0;
    if (ares_expand_name(bytes + sizeof header, bytes, static_cast<int>(packet.size()), &text, &length) !=
        ARES_SUCCESS)
        return std::nullopt;
    DnsQuery query;
    query.text_ = text;
    query.name_ = HostName::parse(text);
    ares_free_string(text);

    const size_t type_at = sizeof header + length;
    if (packet.size() < type_at + NS_QFIXEDSZ) return std::nullopt;
    query.type_ = bytes[type_at] * 256U + bytes[type_at + 1];
    query.header_and_question_ = packet.substr(0, type_at + NS_QFIXEDSZ);
    return query;
}

bool DnsQuery::wants_ipv4() const {
    return type_ == ns_t_a;
}

bool DnsQuery::is_incidental() const {
    return type_ == ns_t_aaaa || type_ == ns_t_ptr || type_ == https_record;
}

std::string DnsQuery::reply(uint8_t code, uint8_t answers) const {
    std::string packet = header_and_question_;
    HEADER asked{};
    std::memcpy(&asked, packet.data(), sizeof asked);
    HEADER header{};
    header.id = asked.id;
    header.rd = asked.rd;
    header.qr = header.aa = header.ra = 1;
    header.rcode = code & 0xfU;
    header.qdcount = htons(1);
    header.ancount = htons(answers);
    std::memcpy(packet.data(), &header, sizeof header);
    return packet;
}

std::string DnsQuery::no_such_name() const {
    return reply(ns_r_nxdomain, 0);
}

std::string DnsQuery::answer(const std::optional<IpAddress>& address) const {
    constexpr uint32_t name_of_question = NS_CMPRSFLGS << 8 | NS_HFIXEDSZ;
    constexpr uint32_t seconds_valid = 30;
    std::string packet = reply(ns_r_noerror, address ? 1 : 0);
    if (!address) return packet;
    append_number(packet, name_of_question, 2);
    append_number(packet, ns_t_a, 2);
    append_number(packet, ns_c_in, 2);
    append_number(packet, seconds_valid, 4);
    append_number(packet, NS_INADDRSZ, 2);
    for (const uint8_t octet : address->last_four()) append_number(packet, octet, 1);
    return packet;
}

}  // namespace agentbox::gate
