#include "gate/confined/dns/synthetic_addresses.hpp"

#include "sys/text.hpp"

namespace agentbox::gate {

SyntheticAddresses::Assignment SyntheticAddresses::assign(const HostName& name) {
    Assignment assignment;
    const auto known = std::find_if(entries_.begin(), entries_.end(),
                                    [&](const Entry& entry) { return entry.name.str() == name.str(); });
    if (known != entries_.end()) {
        assignment.address = known->address;
        entries_.erase(known);
    } else {
        // Counting on, rather than reusing an address, keeps a client's stale answer from meaning another
        // name.
        do {
            ++counter_;
            assignment.address = IpAddress::from_v4(
                {127, 77, static_cast<uint8_t>(counter_ >> 8), static_cast<uint8_t>(counter_)});
        } while (any_of(entries_, [&](const Entry& entry) { return entry.address == assignment.address; }));
    }
    if (entries_.size() == capacity) {
        assignment.retired = entries_.front().address;
        entries_.pop_front();
    }
    entries_.push_back({name, assignment.address});
    return assignment;
}

HostName SyntheticAddresses::meaning_of(const HostName& host) const {
    for (const Entry& entry : entries_) {
        if (host.address() == entry.address) return entry.name;
    }
    return host;
}

}  // namespace agentbox::gate
