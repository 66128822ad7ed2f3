#include "ssh/shared/messages.hpp"

#include "core/base/strings.hpp"
#include "core/wire.hpp"
#include "ssh/shared/encoding.hpp"

namespace agentbox::ssh {

bool KnownHost::admits(const std::string& its_user, const std::string& identity) const {
    return (user.empty() || user == its_user) && contains(identities, identity);
}

std::string Login::data() const {
    constexpr uint8_t userauth_request = 50;
    constexpr size_t longest_session = 64;  // a SHA-512
    constexpr size_t longest_name = 256;
    if (proof.session.empty() || proof.session.size() > longest_session || user.size() > longest_name ||
        algorithm.size() > longest_name)
        fail("a login is malformed");
    return as_string(proof.session) + as_byte(userauth_request) + as_string(user) +
           as_string("ssh-connection") +
           as_string(names_host_key ? "publickey-hostbound-v00@openssh.com" : "publickey") + as_byte(1) +
           as_string(algorithm) + as_string(identity) + (names_host_key ? as_string(proof.host_key) : "");
}

std::string GitSignature::data() const {
    if (!(hash == "sha256" && digest.size() == 32) && !(hash == "sha512" && digest.size() == 64))
        fail("a digest is malformed");
    return "SSHSIG" + as_string("git") + as_string("") + as_string(hash) + as_string(digest);
}

std::string encode(const Message& message) {
    return wire::encode(message);
}

Message decode(std::string_view bytes) {
    return wire::decode<Message>(bytes, "the ssh filter");
}

}  // namespace agentbox::ssh
