#pragma once

#include <deque>
#include <vector>

#include "policy/net_address.hpp"

namespace agentbox::gate {

/// A DNS query names no port, but the command line or the environment often does, as in
/// postgres://db:5432 or `nc db 5432`. That is only a guess, and grants nothing.
class PortHints {
public:
    /// Only the latest texts are kept.
    void add(std::string_view text);
    /// The first few ports that follow `name`, from the latest text back.
    std::vector<uint16_t> ports_of(const HostName& name) const;
    void fields(auto& visit) { visit(texts_, bytes_); }

private:
    std::deque<std::string> texts_;
    size_t bytes_ = 0;
};

}  // namespace agentbox::gate
