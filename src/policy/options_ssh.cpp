#include "policy/bindings.hpp"

namespace agentbox {
namespace {

/// These become arguments of the caller's ssh, and words in its configuration.
bool is_plain_word(std::string_view word, std::string_view punctuation) {
    const auto is_odd = [&](char c) {
        return std::isalnum(static_cast<unsigned char>(c)) == 0 && !contains(punctuation, c);
    };
    return !word.empty() && !word.starts_with('-') && !any_of(word, is_odd);
}

SshGrant parse_ssh_grant(const std::string& item, const Origin& origin) {
    SshGrant grant{item, origin.place};
    std::string_view rest = item;
    bool is_valid = true;
    if (const size_t at = rest.rfind('@'); at != std::string_view::npos) {
        grant.user = rest.substr(0, at);
        if (contains(grant.user, ':')) fail("an ssh host cannot hold a password; write [USER@]HOST[:PORT]");
        is_valid = is_plain_word(grant.user, "._-@");
        rest.remove_prefix(at + 1);
    }
    if (const size_t colon = rest.rfind(':'); colon != std::string_view::npos && !rest.ends_with(']')) {
        grant.port = parse_port(rest.substr(colon + 1));
        is_valid &= grant.port.has_value();
        rest = rest.substr(0, colon);
    }
    const bool has_brackets = rest.starts_with('[') && rest.ends_with(']');
    grant.host = has_brackets ? rest.substr(1, rest.size() - 2) : rest;
    is_valid &= has_brackets ? IpAddress::parse(grant.host).has_value() : is_plain_word(grant.host, "._-");
    if (!is_valid) fail("'{}' is not of the form [USER@]HOST[:PORT], as in github.com", item);
    return grant;
}

}  // namespace

std::vector<Option> ssh_options() {
    return {
        {"network.ssh",
         {{"--ssh", "HOST[:PORT]"}},
         "let ssh log in to this host with your keys, which stay outside",
         bind::list_of(FIELD(ssh.hosts), parse_ssh_grant, [](const SshGrant& grant) { return grant.text; })},
        {"git.sign",
         {{"--sign"}},
         "sign commits with your ssh signing key, which stays outside",
         bind::boolean(FIELD(ssh.sign))},
    };
}

}  // namespace agentbox
