#include "gate/shared/port_hints.hpp"

#include "sys/text.hpp"

namespace agentbox::gate {
namespace {

constexpr size_t most_bytes = size_t{64} << 10;
constexpr size_t most_ports = 4;
constexpr std::string_view separators[] = {":", "\", ", "', ", "\",", "',", " -p ", " "};

bool is_in_name(unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_';
}

std::optional<uint16_t> port_at_start(std::string_view text) {
    for (const std::string_view separator : separators) {
        if (!text.starts_with(separator)) continue;
        text.remove_prefix(separator.size());
        return parse_port(
            text.substr(0, std::find_if_not(text.begin(), text.end(), is_in_name) - text.begin()));
    }
    return std::nullopt;
}

}  // namespace

void PortHints::add(std::string_view text) {
    bytes_ += texts_.emplace_front(lower_case(text.substr(0, most_bytes / 2))).size() + 1;
    for (; bytes_ > most_bytes; texts_.pop_back()) bytes_ -= texts_.back().size() + 1;
}

std::vector<uint16_t> PortHints::ports_of(const HostName& name) const {
    std::vector<uint16_t> ports;
    for (const std::string_view text : texts_) {
        for (size_t at = text.find(name.str()); at != std::string_view::npos;
             at = text.find(name.str(), at + 1)) {
            if (at > 0 && is_in_name(text[at - 1])) continue;
            const auto port = port_at_start(text.substr(at + name.str().size()));
            if (port && !contains(ports, *port) && ports.size() < most_ports) ports.push_back(*port);
        }
    }
    return ports;
}

}  // namespace agentbox::gate
