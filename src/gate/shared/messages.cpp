#include "gate/shared/messages.hpp"

#include "core/wire.hpp"

namespace agentbox::wire {

// Each is taken apart whole, so that adding a field and forgetting it here does not compile.

void fields_of(HostName& name, Writer& writer) {
    writer.put(name.str());
}

void fields_of(HostName& name, Reader& reader) {
    const std::string_view text = reader.take_text();
    if (text.empty()) return;
    const auto parsed = HostName::parse(text);
    reader.require(parsed.has_value());
    name = parsed.value_or(HostName());
}

void fields_of(Endpoint& endpoint, auto& visit) {
    auto& [host, port] = endpoint;
    visit(host, port);
}

void fields_of(Refusal& refusal, auto& visit) {
    auto& [target, reason, hint, is_by_deny_rule] = refusal;
    visit(target, reason, hint, is_by_deny_rule);
}

void fields_of(HostPattern& pattern, auto& visit) {
    auto& [host, is_wildcard, range] = pattern;
    visit(host, is_wildcard, range);
}

void fields_of(NetworkRule& rule, auto& visit) {
    auto& [text, origin, hosts, port, scheme, method, prefix, web_only, may_be_private] = rule;
    auto& [strict, loose] = prefix;
    visit(text, origin, hosts, port, scheme, method, strict, loose, web_only, may_be_private);
}

void fields_of(PinnedName& pin, auto& visit) {
    auto& [names, address] = pin;
    visit(names, address);
}

void fields_of(Credential& credential, auto& visit) {
    auto& [name, scope, allows_host, source, header, is_optional, prefix, sent_after] = credential;
    // Where a secret comes from is none of the gate's business.
    visit(name, scope, allows_host, header, sent_after);
}

void fields_of(Login& login, auto& visit) {
    auto& [name, token_url, revoke_url, api, open, shown, callback_port, prefix, file, contents] = login;
    visit(name, token_url, revoke_url, api, open, shown, callback_port, prefix, file, contents);
}

void fields_of(NetworkPolicy& policy, auto& visit) {
    auto& [mode, allow, deny, pins, name_servers, host_ports, published, sockets, ca_files, credentials,
           logins, shares_login, limits] = policy;
    auto& [rate, bytes, requests_per_minute, requests, connections, idle] = limits;
    visit(mode, allow, deny, pins, name_servers, host_ports, published, sockets, ca_files, credentials,
          logins, shares_login, rate, bytes, requests_per_minute, requests, connections, idle);
}

}  // namespace agentbox::wire

namespace agentbox::gate {

bool LoginTokens::is_id(std::string_view text) {
    return text.size() == id_length &&
           text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789") == std::string_view::npos;
}

std::string describe(const Refusal& refusal) {
    return fmt::format("denied {}: {}; {}{}", refusal.target, refusal.reason,
                       refusal.hint.starts_with("--") ? "allow it with " : "", refusal.hint);
}

std::string encode(const Message& message) {
    return wire::encode(message);
}

Message decode(std::string_view bytes) {
    return wire::decode<Message>(bytes, "it");
}

}  // namespace agentbox::gate
