#include "git/index.hpp"

#include <sys/stat.h>

#include <climits>
#include <cstdint>

namespace agentbox::git {
namespace {

uint32_t big_endian(std::string_view bytes) {
    uint32_t number = 0;
    for (const unsigned char byte : bytes) number = number << CHAR_BIT | byte;
    return number;
}

/// Version 4 starts each path with the number of bytes to drop from the one before.
std::optional<size_t> take_varint(std::string_view& bytes) {
    constexpr unsigned continues = 0x80;
    size_t number = 0;
    for (size_t at = 0; at < std::min<size_t>(bytes.size(), 4); ++at) {
        const auto byte = static_cast<unsigned char>(bytes[at]);
        number |= byte & ~continues;
        if ((byte & continues) == 0) {
            bytes.remove_prefix(at + 1);
            return number;
        }
        number = (number + 1) << 7;
    }
    return std::nullopt;
}

}  // namespace

std::optional<std::string_view> read_index(std::string_view bytes, size_t id_length,
                                           const std::function<bool(const IndexEntry&)>& visit) {
    constexpr size_t header_size = 12;
    constexpr size_t mode_at = 24;
    constexpr size_t stat_size = 40;
    constexpr uint32_t submodule_mode = 0160000;
    constexpr unsigned has_more_flags = 0x4000;
    if (bytes.size() < header_size || !bytes.starts_with("DIRC")) return std::nullopt;
    const uint32_t version = big_endian(bytes.substr(4, 4));
    uint32_t count = big_endian(bytes.substr(8, 4));
    if (version < 2 || version > 4) return std::nullopt;
    bytes.remove_prefix(header_size);

    const size_t flags_at = stat_size + id_length / 2;
    for (std::string path; count > 0; --count) {
        if (bytes.size() < flags_at + 4) return std::nullopt;
        const size_t fixed_size =
            flags_at + ((big_endian(bytes.substr(flags_at, 2)) & has_more_flags) != 0 ? 4 : 2);
        std::string_view rest = bytes.substr(fixed_size);
        const auto dropped = version == 4 ? take_varint(rest) : path.size();
        const size_t length = rest.find('\0');
        if (!dropped || *dropped > path.size() || length > PATH_MAX) return std::nullopt;
        path.resize(path.size() - *dropped);
        path += rest.substr(0, length);
        const uint32_t type = big_endian(bytes.substr(mode_at, 4)) & S_IFMT;
        if (!visit({path, bytes.substr(stat_size, id_length / 2), type == submodule_mode, type == S_IFLNK}))
            return std::string_view();
        // Before version 4, NULs pad each entry to a multiple of eight bytes.
        const size_t size =
            version == 4 ? bytes.size() - rest.size() + length + 1 : (fixed_size + length + 8) & ~size_t{7};
        if (size > bytes.size()) return std::nullopt;
        bytes.remove_prefix(size);
    }
    return bytes;
}

std::optional<std::string> shared_index_name(std::string_view extensions, size_t id_length) {
    constexpr size_t header_size = 8;
    while (extensions.size() >= header_size + id_length / 2) {
        if (extensions.starts_with("link"))
            return "sharedindex." + id_from_bytes(extensions.substr(header_size, id_length / 2));
        extensions.remove_prefix(
            std::min(extensions.size(), header_size + big_endian(extensions.substr(4, 4))));
    }
    return std::nullopt;
}

}  // namespace agentbox::git
