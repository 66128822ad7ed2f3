#include "policy/net_address.hpp"

#include <arpa/inet.h>

#include <bit>
#include <vector>

#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr unsigned mapped_prefix_bits = 96;
constexpr AddressRange mapped_v4{{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}}, mapped_prefix_bits};
constexpr AddressRange nat64{{{0, 0x64, 0xff, 0x9b}}, mapped_prefix_bits};
constexpr AddressRange global_unicast{{{0x20}}, 3};

/// From IANA's special-purpose registries, and the clouds' metadata services. Narrow ranges come first.
const std::vector<ReservedRange>& reserved_ranges() {
    static const std::vector<ReservedRange> table = [] {
        const std::pair<std::string_view, std::string_view> rows[] = {
            {"metadata",
             "169.254.169.254 169.254.170.2 169.254.170.23 100.100.100.200 168.63.129.16 192.0.0.192 "
             "fd00:ec2::254 fd00:ec2::23 fd20:ce::254"},
            {"loopback", "127.0.0.0/8 0.0.0.0/8 ::1 ::"},  // Linux takes the zero addresses for this host
            {"link-local", "169.254.0.0/16 fe80::/10"},
            {"private", "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 fc00::/7 fec0::/10"},
            {"reserved",
             "192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 "
             "224.0.0.0/3 2001::/23 2001:db8::/32 2002::/16 3fff::/20"},
        };
        std::vector<ReservedRange> ranges;
        for (const auto& [kind, list] : rows) {
            for (const std::string_view text : split(list, ' ')) {
                if (const auto range = AddressRange::parse(text)) ranges.push_back({*range, kind});
            }
        }
        return ranges;
    }();
    return table;
}

bool is_label(std::string_view label) {
    constexpr size_t longest = 63;
    return label.size() <= longest &&
           label.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") == std::string_view::npos;
}

bool is_number(std::string_view label) {
    return label.starts_with("0x") || label.find_first_not_of("0123456789") == std::string_view::npos;
}

}  // namespace

std::optional<IpAddress> IpAddress::parse(std::string_view text) {
    if (text.find('\0') != std::string_view::npos) return std::nullopt;
    const std::string terminated(text);
    std::array<uint8_t, 4> octets{};
    if (inet_pton(AF_INET, terminated.c_str(), octets.data()) == 1) return from_v4(octets);
    IpAddress address;
    if (inet_pton(AF_INET6, terminated.c_str(), address.bytes.data()) == 1) return address;
    return std::nullopt;
}

IpAddress IpAddress::from_v4(const std::array<uint8_t, 4>& octets) {
    IpAddress address = mapped_v4.base;
    std::copy_backward(octets.begin(), octets.end(), address.bytes.end());
    return address;
}

bool IpAddress::is_v4() const {
    return mapped_v4.contains(*this);
}

bool IpAddress::is_loopback() const {
    return is_v4() ? last_four()[0] == IN_LOOPBACKNET : *this == parse("::1");
}

IpAddress IpAddress::translated() const {
    return nat64.contains(*this) ? from_v4(last_four()) : *this;
}

std::string IpAddress::str() const {
    std::array<char, INET6_ADDRSTRLEN> text{};
    return is_v4() ? inet_ntop(AF_INET, last_four().data(), text.data(), text.size())
                   : inet_ntop(AF_INET6, bytes.data(), text.data(), text.size());
}

std::optional<AddressRange> AddressRange::parse(std::string_view text) {
    const size_t slash = text.find('/');
    const auto base = IpAddress::parse(text.substr(0, slash));
    if (!base) return std::nullopt;
    if (slash == std::string_view::npos) return AddressRange{*base};
    const unsigned implied = text.find(':') == std::string_view::npos ? mapped_prefix_bits : 0;
    const auto bits = parse_unsigned(text.substr(slash + 1));
    if (!bits || *bits > single - implied) return std::nullopt;
    return AddressRange{*base, implied + static_cast<unsigned>(*bits)};
}

bool AddressRange::contains(const IpAddress& address) const {
    const unsigned whole = bits / 8;
    const unsigned rest = bits % 8;
    return std::equal(base.bytes.begin(), base.bytes.begin() + whole, address.bytes.begin()) &&
           (rest == 0 || (base.bytes.at(whole) ^ address.bytes.at(whole)) >> (8 - rest) == 0);
}

std::optional<ReservedRange> reserved_range_of(const IpAddress& address) {
    const IpAddress reached = address.translated();
    for (const ReservedRange& reserved : reserved_ranges()) {
        if (reserved.range.contains(reached)) return reserved;
    }
    if (reached.is_v4() || global_unicast.contains(reached)) return std::nullopt;
    return ReservedRange{{reached}, "reserved"};
}

std::optional<HostName> HostName::parse(std::string_view text) {
    if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
    if (const auto address = IpAddress::parse(text)) return HostName(*address);

    constexpr size_t longest = 253;
    if (text.ends_with('.')) text.remove_suffix(1);
    HostName name;
    name.text_ = lower_case(text);
    const auto labels = split(name.text_, '.');
    const bool has_empty_label = std::ssize(labels) != 1 + std::count(text.begin(), text.end(), '.');
    if (text.size() > longest || has_empty_label || !std::all_of(labels.begin(), labels.end(), is_label))
        return std::nullopt;
    if (!is_number(labels.back())) return name;

    // As in browsers, what ends in a number is an address or nothing. inet_aton knows every spelling.
    in_addr numeric{};
    if (inet_aton(name.text_.c_str(), &numeric) == 0) return std::nullopt;
    return HostName(IpAddress::from_v4(std::bit_cast<std::array<uint8_t, 4>>(numeric)));
}

std::string HostName::in_url() const {
    return address_ && !address_->is_v4() ? '[' + text_ + ']' : text_;
}

std::optional<IpAddress> HostName::fixed_address() const {
    return text_ == "localhost" ? IpAddress::from_v4({127, 0, 0, 1}) : address_;
}

bool HostName::is_loopback() const {
    const auto fixed = fixed_address();
    return fixed && fixed->is_loopback();
}

bool HostName::is_below(const HostName& parent) const {
    return !address_ && text_.ends_with('.' + parent.text_);
}

bool HostName::operator==(const HostName& other) const {
    return text_ == other.text_ || (fixed_address() && fixed_address() == other.fixed_address());
}

std::optional<uint16_t> parse_port(std::string_view text) {
    const auto number = parse_unsigned(text);
    if (!number || *number == 0 || *number > UINT16_MAX) return std::nullopt;
    return static_cast<uint16_t>(*number);
}

}  // namespace agentbox
