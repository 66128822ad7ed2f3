#include "ssh/supervisor/agent_call.hpp"

#include <sys/un.h>

#include <array>
#include <utility>

#include "core/base/error.hpp"
#include "ssh/shared/encoding.hpp"

namespace agentbox::ssh {
namespace {

Fd connect_to(const Path& agent) {
    // By descriptor, because a sandbox that can write to the socket's folder could put a symlink there.
    const Fd file = open_without_symlinks(AT_FDCWD, agent.str(), O_PATH);
    sockaddr_un address{AF_UNIX};
    descriptor_path(check(file.get(), "open", agent.str()))
        .copy(address.sun_path, sizeof address.sun_path - 1);
    Fd connection(check(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "make a socket"));
    check(connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
          "connect to", agent.str());
    return connection;
}

}  // namespace

AgentCall::AgentCall(const Identity& identity, const std::string& data, uint32_t flags,
                     const SessionProof* proof)
    : socket_(connect_to(identity.agent)), awaits_binding_(proof != nullptr) {
    constexpr uint32_t rsa_sha2_256 = 2;
    constexpr uint32_t rsa_sha2_512 = 4;
    constexpr uint32_t rsa_sha2_flags = rsa_sha2_256 | rsa_sha2_512;
    // Without a flag, RSA signs a SHA-1, whose collisions could make a signature good for other data.
    if ((flags & rsa_sha2_flags) == 0 && Reader(identity.signer).string().starts_with("ssh-rsa"))
        flags = rsa_sha2_512;
    std::string messages;
    if (proof != nullptr) {
        messages =
            as_string(as_byte(number::extension) + as_string(session_bind) + as_string(proof->host_key) +
                      as_string(proof->session) + as_string(proof->signature) + as_byte(0));
    }
    messages += as_string(as_byte(number::sign_request) + as_string(identity.signer) + as_string(data) +
                          as_number(flags & rsa_sha2_flags));
    if (send(socket_.get(), messages.data(), messages.size(), MSG_NOSIGNAL) != std::ssize(messages))
        fail("it does not take the request");
}

std::optional<std::string> AgentCall::receive() {
    std::array<char, 4096> block{};
    const ssize_t count = read(socket_.get(), block.data(), block.size());
    if (count < 0 && errno == EAGAIN) return std::nullopt;
    if (count <= 0) fail("it hung up");
    unread_.append(block.data(), count);
    for (size_t size = 0; (size = whole_message(unread_)) > 0; unread_.erase(0, size)) {
        // An agent that knows no bindings says so, and still signs.
        if (std::exchange(awaits_binding_, false)) continue;
        const std::string_view answer = Reader(unread_).string();
        if (Reader(answer).byte() != number::sign_response) fail("it refused");
        return std::string(answer);
    }
    return std::nullopt;
}

}  // namespace agentbox::ssh
