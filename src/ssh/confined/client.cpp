#include "ssh/confined/client.hpp"

#include <utility>

#include "core/base/error.hpp"
#include "ssh/confined/signature.hpp"
#include "ssh/shared/certificate.hpp"
#include "sys/text.hpp"

namespace agentbox::ssh {
namespace {

bool vouches_for(const Certificate& certificate, const KnownHost& host, uint64_t now) {
    const auto names_it = [&](std::string_view pattern) {
        return !contains(pattern, '\0') && name_matches(pattern, host.name);
    };
    return contains(host.authorities, certificate.authority) && certificate.is_for_host &&
           !certificate.has_critical_options && certificate.valid_after <= now &&
           now < certificate.valid_before && any_of(certificate.principals, names_it) &&
           is_signed_by(certificate.authority, certificate.signature, certificate.signed_part);
}

/// OpenSSL sees only keys that the caller knows, or that a known authority has signed.
bool is_from(const KnownHost& host, const SessionProof& proof, uint64_t now) {
    const std::optional<Certificate> certificate = Certificate::read(proof.host_key);
    const std::string& key = certificate ? certificate->key : proof.host_key;
    if (contains(host.revoked, key) || contains(host.revoked, proof.host_key)) return false;
    if (certificate && contains(host.revoked, certificate->authority)) return false;
    const bool is_known = contains(host.keys, key) || (certificate && vouches_for(*certificate, host, now));
    return is_known && is_signed_by(key, proof.signature, proof.session);
}

/// To log in with a certificate, ssh may name the plain key to the agent.
bool signs_for(std::string_view key, std::string_view identity) {
    if (key == identity) return true;
    const std::optional<Certificate> certificate = Certificate::read(identity);
    return certificate && certificate->key == key;
}

}  // namespace

std::string Client::answer(std::string_view request, uint64_t now) try {
    Reader reader(request);
    const uint8_t type = reader.byte();
    if (type == number::request_identities) return list();
    if (type == number::sign_request) return sign(reader);
    if (type == number::extension && reader.string() == session_bind) return bind(reader, now);
    return refuse(Refusal::other_request);
} catch (const Error&) {
    return refuse(Refusal::other_request);
}

std::string Client::bind(Reader request, uint64_t now) {
    hosts_.clear();
    const bool is_first = !std::exchange(was_bound_, true);
    proof_ = {std::string(request.string()), std::string(request.string()), std::string(request.string())};
    const bool is_forwarding = request.byte() != 0;
    request.require_end();
    if (is_forwarding || !is_first) return refuse(Refusal::forwarding);
    std::vector<uint32_t> proven;
    for (uint32_t i = 0; i < setup_.hosts.size(); ++i) {
        if (is_from(setup_.hosts[i], proof_, now)) proven.push_back(i);
    }
    hosts_ = std::move(proven);
    return hosts_.empty() ? refuse(Refusal::other_host) : as_byte(number::success);
}

std::string Client::list() {
    // ssh offers them in this order.
    std::vector<std::string_view> keys;
    if (!was_bound_ && setup_.signing_key) keys.emplace_back(*setup_.signing_key);
    for (const uint32_t host : hosts_) {
        for (const std::string& key : setup_.hosts[host].identities) {
            if (!contains(keys, key)) keys.emplace_back(key);
        }
    }
    std::string message = as_byte(number::identities_answer) + as_number(static_cast<uint32_t>(keys.size()));
    for (const std::string_view key : keys) message += as_string(key) + as_string("agentbox");
    return message;
}

std::string Client::sign(Reader request) {
    const std::string_view key = request.string();
    const std::string_view data = request.string();
    const uint32_t flags = request.number();
    request.require_end();
    try {
        return was_bound_ ? log_in(key, data, flags) : sign_for_git(key, data, flags);
    } catch (const Error&) {
        return refuse(Refusal::other_data);
    }
}

// These two read only the parts that a client may choose, and require all the rest to be what we would write.

std::string Client::log_in(std::string_view key, std::string_view data, uint32_t flags) {
    if (hosts_.empty()) return refuse(Refusal::other_host);
    Login login{.proof = proof_, .flags = flags};
    Reader reader(data);
    reader.string();  // the session
    reader.byte();    // the message's number
    login.user = reader.string();
    reader.string();  // the service
    login.names_host_key = reader.string() != "publickey";
    reader.byte();  // a signature follows
    login.algorithm = reader.string();
    login.identity = reader.string();
    if (login.data() != data || !signs_for(key, login.identity)) return refuse(Refusal::other_data);
    for (const uint32_t host : hosts_) {
        login.host = host;
        if (setup_.hosts[host].admits(login.user, login.identity)) return outside_.sign(login);
    }
    return refuse(Refusal::other_user);
}

std::string Client::sign_for_git(std::string_view key, std::string_view data, uint32_t flags) {
    Reader reader(data);
    reader.raw(std::string_view("SSHSIG").size());
    reader.string();  // the namespace
    reader.string();  // reserved
    const GitSignature wanted{std::string(reader.string()), std::string(reader.string()), flags};
    if (wanted.data() != data) return refuse(Refusal::other_data);
    if (!setup_.signing_key) return refuse(Refusal::no_signing);
    return key == *setup_.signing_key ? outside_.sign(wanted) : refuse(Refusal::other_data);
}

std::string Client::refuse(Refusal refusal) const {
    outside_.refuse(refusal);
    return as_byte(number::failure);
}

}  // namespace agentbox::ssh
