#pragma once

#include <deque>

#include "policy/net_address.hpp"

namespace agentbox::gate {

/// The loopback addresses, in 127.77.0.0/16, that stand for allowed names inside the sandbox.
class SyntheticAddresses {
public:
    static constexpr size_t capacity = 512;

    struct Assignment {
        IpAddress address;
        std::optional<IpAddress> retired;  ///< of the name unused for longest, if it had to make room
    };

    Assignment assign(const HostName& name);
    /// The name that `host` stands for; otherwise `host` itself.
    HostName meaning_of(const HostName& host) const;

private:
    struct Entry {
        HostName name;
        IpAddress address;
    };
    std::deque<Entry> entries_;  ///< the one used last is last
    uint16_t counter_ = 0;
};

}  // namespace agentbox::gate
