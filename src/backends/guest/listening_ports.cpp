#include "backends/guest/listening_ports.hpp"

#include <set>

#include "sys/files.hpp"
#include "sys/text.hpp"

namespace agentbox {

ListeningPorts find_listening_ports(const std::string& folder) {
    std::set<uint16_t> ports;
    for (const char* table : {"/tcp", "/tcp6"}) {
        // Linux lists the listeners first. To read on would walk every connection of the machine.
        std::string start(size_t{4} << 10, '\0');
        const Fd file = open_at(AT_FDCWD, folder + table, O_RDONLY);
        start.resize(std::max<ssize_t>(read(file.get(), start.data(), start.size()), 0));
        for (const std::string_view line : split(start, '\n')) {
            const std::vector<std::string_view> fields = split(line, ' ');
            if (fields.size() < 4 || fields[3] != "0A") continue;
            // In 127.77.0.0/16 it is the gate that listens, for a name. The address is printed backwards.
            if (fields[1].find(':') == 8 && fields[1].substr(4).starts_with("4D7F")) continue;
            if (const auto port = parse_unsigned(fields[1].substr(fields[1].rfind(':') + 1), 16))
                ports.insert(static_cast<uint16_t>(*port));
        }
    }
    ListeningPorts found{};
    std::copy_n(ports.begin(), std::min(ports.size(), found.size()), found.begin());
    return found;
}

}  // namespace agentbox
