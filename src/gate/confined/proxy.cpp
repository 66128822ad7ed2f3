#include "gate/confined/proxy.hpp"

#include "gate/confined/http/message.hpp"
#include "gate/confined/http/requests.hpp"
#include "gate/confined/tunnel.hpp"
#include "sys/text.hpp"

namespace agentbox::gate {
namespace {

/// RFC 1928.
namespace socks {
constexpr char version = 5;
constexpr char no_login = 0;
constexpr char no_usable_method = '\xff';
constexpr char connect = 1;
enum AddressKind : char { ipv4 = 1, name = 3, ipv6 = 4 };
enum Outcome : char { granted = 0, not_allowed = 2, unreachable = 4, unknown_command = 7, bad_address = 8 };

std::string choice(char method) {
    return {version, method};
}

std::string reply(Outcome outcome) {
    return {version, outcome, 0, ipv4, 0, 0, 0, 0, 0, 0};
}
}  // namespace socks

/// Bytes that follow their own length.
Task<std::string> read_counted(Stream& client) {
    const std::string count = co_await client.read_exactly(1);
    co_return co_await client.read_exactly(static_cast<uint8_t>(count[0]));
}

Task<std::optional<HostName>> read_socks_host(Stream& client, char kind) {
    if (kind == socks::name) {
        const std::string name = co_await read_counted(client);
        co_return HostName::parse(name);
    }
    if (kind != socks::ipv4 && kind != socks::ipv6) co_return std::nullopt;
    const std::string bytes = co_await client.read_exactly(kind == socks::ipv4 ? 4 : 16);
    IpAddress address = IpAddress::from_v4({});
    std::copy_backward(bytes.begin(), bytes.end(), address.bytes.end());
    co_return HostName(address);
}

Task<> serve_socks(Context& gate, Session& session, SocketPtr client) {
    const std::string methods = co_await read_counted(*client);
    if (!contains(methods, socks::no_login))
        co_return co_await refuse_and_close(*client, socks::choice(socks::no_usable_method));
    const std::string choice = socks::choice(socks::no_login);
    co_await client->write(choice);

    const std::string request = co_await client->read_exactly(4);
    if (request[0] != socks::version || request[1] != socks::connect)
        co_return co_await refuse_and_close(*client, socks::reply(socks::unknown_command));
    const std::optional<HostName> host = co_await read_socks_host(*client, request[3]);
    if (!host) co_return co_await refuse_and_close(*client, socks::reply(socks::bad_address));
    const std::string port_bytes = co_await client->read_exactly(2);
    const auto port =
        static_cast<uint16_t>(static_cast<uint8_t>(port_bytes[0]) << 8 | static_cast<uint8_t>(port_bytes[1]));

    Tunnel tunnel(gate, session, {gate.names.meaning_of(*host), port});
    const std::optional<Failure> failure = co_await tunnel.open();
    if (failure) {
        const auto outcome = failure->status == Status::forbidden ? socks::not_allowed : socks::unreachable;
        co_return co_await refuse_and_close(*client, socks::reply(outcome));
    }
    const std::string granted = socks::reply(socks::granted);
    co_await client->write(granted);
    co_await tunnel.carry(std::move(client));
}

Task<> serve_http(Context& gate, Session& session, SocketPtr client) {
    const std::optional<Endpoint> target = co_await serve_proxy_requests(gate, session, *client);
    if (!target) co_return;
    Tunnel tunnel(gate, session, {gate.names.meaning_of(target->host), target->port});
    const std::optional<Failure> failure = co_await tunnel.open();
    if (failure) co_return co_await refuse_and_close(*client, failure_response(*failure));
    static const std::string established = serialize({.status = 200, .reason = "Connection established"});
    co_await client->write(established);
    co_await tunnel.carry(std::move(client));
}

}  // namespace

Task<> serve_proxy(Context& gate, Session& session, SocketPtr client) {
    const std::string first = co_await client->read_exactly(1);
    if (first[0] == socks::version) co_return co_await serve_socks(gate, session, std::move(client));
    client->unread(first);
    co_await serve_http(gate, session, std::move(client));
}

}  // namespace agentbox::gate
