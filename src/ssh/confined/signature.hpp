#pragma once

#include <string_view>

namespace agentbox::ssh {

/// Whether `signature` is that of the plain `key` over `data`, by Ed25519, ECDSA, or RSA with SHA-2. Throws
/// at what is malformed.
bool is_signed_by(std::string_view key, std::string_view signature, std::string_view data);

}  // namespace agentbox::ssh
