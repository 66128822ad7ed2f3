#include "ssh/shared/certificate.hpp"

#include "ssh/shared/encoding.hpp"

namespace agentbox::ssh {
namespace {

struct KeyType {
    std::string_view certified;
    std::string_view plain;
    int fields;  ///< of the public key
};

constexpr KeyType key_types[] = {
    {"ssh-ed25519-cert-v01@openssh.com", "ssh-ed25519", 1},
    {"ssh-rsa-cert-v01@openssh.com", "ssh-rsa", 2},
    {"ecdsa-sha2-nistp256-cert-v01@openssh.com", "ecdsa-sha2-nistp256", 2},
    {"ecdsa-sha2-nistp384-cert-v01@openssh.com", "ecdsa-sha2-nistp384", 2},
    {"ecdsa-sha2-nistp521-cert-v01@openssh.com", "ecdsa-sha2-nistp521", 2},
    {"sk-ssh-ed25519-cert-v01@openssh.com", "sk-ssh-ed25519@openssh.com", 2},
    {"sk-ecdsa-sha2-nistp256-cert-v01@openssh.com", "sk-ecdsa-sha2-nistp256@openssh.com", 3}};

Certificate read_as(const KeyType& type, std::string_view key) {
    constexpr uint32_t host_certificate = 2;
    Reader reader(key);
    reader.string();  // the type
    reader.string();  // the nonce
    Certificate certificate{as_string(type.plain)};
    for (int i = 0; i < type.fields; ++i) certificate.key += as_string(reader.string());
    reader.long_number();  // the serial number
    certificate.is_for_host = reader.number() == host_certificate;
    reader.string();  // the key's id
    for (Reader names(reader.string()); !names.rest().empty();)
        certificate.principals.push_back(names.string());
    certificate.valid_after = reader.long_number();
    certificate.valid_before = reader.long_number();
    certificate.has_critical_options = !reader.string().empty();
    reader.string();  // the extensions
    reader.string();  // reserved
    certificate.authority = reader.string();
    certificate.signed_part = key.substr(0, key.size() - reader.rest().size());
    certificate.signature = reader.string();
    reader.require_end();
    return certificate;
}

}  // namespace

std::optional<Certificate> Certificate::read(std::string_view key) {
    const std::string_view name = Reader(key).string();
    for (const KeyType& type : key_types) {
        if (type.certified == name) return read_as(type, key);
    }
    return std::nullopt;
}

}  // namespace agentbox::ssh
