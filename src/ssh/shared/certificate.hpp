#pragma once

// OpenSSH's certificates. Here and everywhere in this folder, a key is its encoding for the wire.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace agentbox::ssh {

/// Its views point into the key that it was read from.
struct Certificate {
    std::string key;  ///< the one that is certified
    bool is_for_host = false;
    std::vector<std::string_view> principals;
    uint64_t valid_after = 0;
    uint64_t valid_before = 0;
    bool has_critical_options = false;
    std::string_view authority;
    std::string_view signed_part;
    std::string_view signature;

    /// Nothing for a plain key. Checks no signature. Throws.
    static std::optional<Certificate> read(std::string_view key);
};

}  // namespace agentbox::ssh
