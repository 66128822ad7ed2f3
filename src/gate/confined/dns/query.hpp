#pragma once

#include "policy/net_address.hpp"

namespace agentbox::gate {

/// A query from the sandbox (RFC 1035, section 4). It is answered here, and never passed on.
class DnsQuery {
public:
    /// Nothing for what is not a plain query with one question.
    static std::optional<DnsQuery> parse(std::string_view packet);

    /// Empty if it is not a host name.
    const std::optional<HostName>& name() const { return name_; }
    /// As it was asked for, whatever it holds.
    const std::string& text() const { return text_; }
    bool wants_ipv4() const;
    /// True for the kinds that clients send by themselves, beside a look-up or after it.
    bool is_incidental() const;

    std::string no_such_name() const;
    /// With no address, it says that the name has no record of that kind.
    std::string answer(const std::optional<IpAddress>& address) const;

private:
    std::string reply(uint8_t code, uint8_t answers) const;

    std::string header_and_question_;
    std::string text_;
    std::optional<HostName> name_;
    unsigned type_ = 0;
};

}  // namespace agentbox::gate
