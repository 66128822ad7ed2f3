#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace agentbox {

/// IPv4 is held in its IPv6-mapped form, so that the two spellings are one value.
struct IpAddress {
    std::array<uint8_t, 16> bytes{};

    /// Only the usual dotted or colon form.
    static std::optional<IpAddress> parse(std::string_view text);
    static IpAddress from_v4(const std::array<uint8_t, 4>& octets);
    std::array<uint8_t, 4> last_four() const { return {bytes[12], bytes[13], bytes[14], bytes[15]}; }
    bool is_v4() const;
    bool is_loopback() const;
    /// The IPv4 address that a NAT64 gateway would pass this one on to; otherwise itself.
    IpAddress translated() const;
    std::string str() const;
    bool operator==(const IpAddress&) const = default;
};

struct AddressRange {
    static constexpr unsigned single = 128;

    IpAddress base;
    unsigned bits = single;  ///< counted in the IPv6 form

    /// ADDRESS or ADDRESS/BITS.
    static std::optional<AddressRange> parse(std::string_view text);
    bool contains(const IpAddress& address) const;
};

/// Addresses that are not the public internet.
struct ReservedRange {
    AddressRange range;
    std::string_view kind;  ///< completes "a ... address"
};
/// The narrowest one that holds `address`.
std::optional<ReservedRange> reserved_range_of(const IpAddress& address);

/// A name or an address in its one normal form. Whatever is matched or dialled has been through `parse`.
class HostName {
public:
    HostName() = default;
    explicit HostName(const IpAddress& address) : text_(address.str()), address_(address) {}
    /// Folds case, a trailing dot, brackets, and spellings such as 0x7f.1 or 2130706433.
    static std::optional<HostName> parse(std::string_view text);

    const std::string& str() const { return text_; }
    /// With brackets round an IPv6 address.
    std::string in_url() const;
    /// Set for a numeric host.
    const std::optional<IpAddress>& address() const { return address_; }
    /// The same, but "localhost" counts as 127.0.0.1.
    std::optional<IpAddress> fixed_address() const;
    bool is_loopback() const;
    bool is_below(const HostName& parent) const;
    bool operator==(const HostName& other) const;

private:
    std::string text_;
    std::optional<IpAddress> address_;
};

constexpr uint16_t http_port = 80;
constexpr uint16_t https_port = 443;
std::optional<uint16_t> parse_port(std::string_view text);

struct Endpoint {
    HostName host;
    uint16_t port = 0;

    std::string str() const { return host.in_url() + ':' + std::to_string(port); }
    bool operator==(const Endpoint&) const = default;
};

}  // namespace agentbox
