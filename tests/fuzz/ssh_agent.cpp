// What a sandbox sends to its ssh agent.

#include <array>

#include "gate/shared/openssl.hpp"
#include "ssh/confined/client.hpp"
#include "target.hpp"

namespace agentbox::ssh {
namespace {

using namespace fuzz;

constexpr std::string_view session = "the one session that the host signed";

/// A host with a fixed Ed25519 key.
SessionProof make_proof() {
    gate::start_openssl();
    const std::string seed(32, 'k');
    const auto key =
        gate::own(EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, nullptr, gate::as_bytes(seed), seed.size()),
                  "make a key");
    std::array<unsigned char, 32> point{};
    std::array<unsigned char, 64> signature{};
    size_t size = point.size();
    EVP_PKEY_get_raw_public_key(key.get(), point.data(), &size);
    EVP_MD_CTX* context = EVP_MD_CTX_new();
    EVP_DigestSignInit(context, nullptr, nullptr, nullptr, key.get());
    size = signature.size();
    EVP_DigestSign(context, signature.data(), &size, gate::as_bytes(session), session.size());
    EVP_MD_CTX_free(context);
    const auto typed = [](const auto& bytes) {
        return as_string("ssh-ed25519") + as_string(std::string(bytes.begin(), bytes.end()));
    };
    return {typed(point), std::string(session), typed(signature)};
}

const SessionProof& proof() {
    static const SessionProof made = make_proof();
    return made;
}

void check_agent(std::string_view input) {
    const Setup setup{{{"host", "git", {proof().host_key}, {proof().host_key}, {}, {"login key"}}},
                      "signing key"};
    std::string_view request;
    const auto sign = [&](const Message& message) {
        if (const auto* login = std::get_if<Login>(&message)) {
            require(login->proof.session == session, "a login is for the session that the host signed");
            require(login->user == "git" && login->identity == "login key", "a login is one that is granted");
            require(holds(request, login->data()), "what is signed is what was asked for");
        } else {
            require(
                holds(request, as_string("signing key") + as_string(std::get<GitSignature>(message).data())),
                "any other signature is git's, with the signing key");
        }
        return as_byte(number::sign_response);
    };
    const Outside outside{sign, [](Refusal /*refusal*/) {}};
    Client client(setup, outside);
    while (const size_t size = accepted([&] { return whole_message(input); }).value_or(0)) {
        request = Reader(input).string();
        require(!client.answer(request, 1).empty(), "every request is answered");
        input.remove_prefix(size);
    }
}

std::vector<std::string> samples() {
    const auto bind = [](const std::string& host_key) {
        return as_string(as_byte(number::extension) + as_string(session_bind) + as_string(host_key) +
                         as_string(session) + as_string(proof().signature) + as_byte(0));
    };
    const auto sign = [](std::string_view key, const std::string& data) {
        return as_string(as_byte(number::sign_request) + as_string(key) + as_string(data) + as_number(0));
    };
    const std::string none = as_string("");
    const std::string zero(sizeof(uint64_t), '\0');
    const std::string certificate = as_string("ssh-ed25519-cert-v01@openssh.com") + none + as_string("key") +
                                    zero + as_number(2) + none + as_string(as_string("host")) + zero +
                                    "for ever" + none + none + none + as_string(proof().host_key) +
                                    as_string(proof().signature);
    const std::string list = as_string(as_byte(number::request_identities));
    const Login login{0, proof(), "git", true, "ssh-ed25519", "login key"};
    return {bind(proof().host_key) + list + sign("login key", login.data()), bind(certificate),
            list + sign("signing key", GitSignature{"sha256", std::string(32, 'd')}.data())};
}

const Target ssh_agent("ssh_agent", check_agent, samples);

}  // namespace
}  // namespace agentbox::ssh
