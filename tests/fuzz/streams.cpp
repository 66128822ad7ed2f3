// What the gate reads from a connection: the proxy's protocols (SOCKS5 and HTTP), TLS hellos, HTTP
// messages and HTTP/2 frames.

#include <sys/socket.h>

#include "gate/confined/http/message.hpp"
#include "gate/confined/http2/connection.hpp"
#include "gate/confined/protocol.hpp"
#include "gate/confined/proxy.hpp"
#include "target.hpp"

namespace agentbox::gate {
namespace {

using namespace fuzz;
using namespace std::string_literals;

Loop& the_loop() {
    static Loop loop;
    return loop;
}

/// A Failure is the gate's way to refuse. The loop would swallow any other exception.
Task<> noting_refusal(Task<> task, bool& is_refused) {
    try {
        co_await std::move(task);
    } catch (const Failure&) {
        is_refused = true;
    } catch (const std::exception& error) {
        require(false, error.what());
    }
}

/// False if the task refused its input.
bool completes(Task<> task) {
    bool is_refused = false;
    the_loop().spawn(noting_refusal(std::move(task), is_refused));
    the_loop().run_while([] { return true; });
    return !is_refused;
}

/// Gives its pieces one a read, and then ends.
class Script final : public Stream {
public:
    explicit Script(const Pieces& pieces) : left_(pieces.rbegin(), pieces.rend()) {}

    std::string rest() {
        std::string bytes;
        std::array<char, 256> space;
        while (const size_t count = try_read(space).count) bytes.append(space.data(), count);
        return bytes;
    }

    Attempt try_write(std::string_view /*bytes*/) override { return {Attempt::failed}; }
    Task<> close_write() override { co_return; }
    Socket& socket() override {
        static const NetworkPolicy policy;
        static const NetworkJudge judge(policy);
        static Session session(the_loop(), judge);
        static Socket unused(session, make_socket_pair().first);
        return unused;
    }

private:
    Attempt receive(std::span<char> space) override {
        if (left_.empty() || left_.back().empty()) return {Attempt::ended};
        const size_t count = left_.back().copy(space.data(), space.size());
        left_.back().remove_prefix(count);
        if (left_.back().empty()) left_.pop_back();
        return {Attempt::moved, count};
    }

    Pieces left_;
};

struct ProxyOutcome {
    std::string answer;
    std::vector<Refusal> denials;
};

/// Sends `bytes` to the proxy of a gate that allows nothing.
ProxyOutcome send_to_proxy(std::string_view bytes) {
    constexpr size_t largest_report = 16 * 1024;
    auto [ours, its] = make_socket_pair();
    Channel supervisor(std::move(ours), largest_report);
    Channel channel(std::move(its), largest_report);
    Context gate(the_loop(), {.policy = {.mode = NetworkMode::allowlist}}, channel);
    Session session(the_loop(), gate.judge);
    auto [client, accepted] = make_socket_pair();
    set_nonblocking(accepted.get());
    require(try_write_all(client.get(), bytes) && shutdown(client.get(), SHUT_WR) == 0, "the input is sent");
    completes(serve_proxy(gate, session, std::make_unique<Socket>(session, std::move(accepted))));

    std::array<char, 1024> answer;
    const ssize_t count = recv(client.get(), answer.data(), answer.size(), MSG_DONTWAIT);
    ProxyOutcome outcome{std::string(answer.data(), std::max<ssize_t>(count, 0))};
    while (const auto received = supervisor.receive()) {
        if (const auto* refusal = std::get_if<Refusal>(&std::get<FromGate>(received->message)))
            outcome.denials.push_back(*refusal);
    }
    return outcome;
}

/// A second reading of RFC 1928: the target of a well-formed CONNECT, less the first byte.
std::optional<Endpoint> socks_target(std::string_view bytes) try {
    const auto take = [&](size_t count) {
        return std::exchange(bytes, bytes.substr(count)).substr(0, count);
    };
    const auto take_byte = [&] { return static_cast<uint8_t>(take(1)[0]); };
    if (!holds(take(take_byte()), "\0"s) || !take(3).starts_with("\5\1")) return std::nullopt;
    std::optional<HostName> host;
    IpAddress address;
    switch (take_byte()) {
        case 1: host.emplace(IpAddress::from_v4({take_byte(), take_byte(), take_byte(), take_byte()})); break;
        case 3: host = HostName::parse(take(take_byte())); break;
        case 4:
            for (uint8_t& byte : address.bytes) byte = take_byte();
            host.emplace(address);
            break;
    }
    if (!host) return std::nullopt;
    const unsigned high = take_byte();
    return Endpoint{*host, static_cast<uint16_t>(high << 8 | take_byte())};
} catch (const std::out_of_range&) {
    return std::nullopt;
}

void check_socks(std::string_view input) {
    const ProxyOutcome outcome = send_to_proxy('\5' + std::string(input));
    require(!outcome.answer.starts_with("\5\0\5\0"s), "nothing is granted without a rule");
    const auto target = socks_target(input);
    require(outcome.denials.size() == (target ? 1 : 0), "exactly the well-formed requests are judged");
    if (target) require(outcome.denials[0].target == target->str(), "the target judged is the one asked for");
}

void check_proxy(std::string_view input) {
    if (input.starts_with('\5')) return;
    const std::string answer = send_to_proxy(input).answer;
    const bool is_cut_short = answer.starts_with("HTTP/1.1 502") && holds(answer, Disconnected().what());
    require(answer.empty() || answer.starts_with("HTTP/1.1 4") || is_cut_short,
            "nothing is granted without a rule");
}

Task<> peek_hello(Script& client, ClientHello& hello) {
    static const Roots none;
    static Tls tls(none);
    hello = co_await tls.peek_hello(client);
}

std::optional<ClientHello> hello_in(const Pieces& pieces, std::string_view whole) {
    Script client(pieces);
    ClientHello hello;
    if (!completes(peek_hello(client, hello))) return std::nullopt;
    require(client.rest() == whole, "the hello is put back as it came");
    return hello;
}

void check_tls_hello(std::string_view input) {
    const Pieces pieces = cut_up(input);
    require(hello_in(pieces, input) == hello_in({input}, input), "the cuts change nothing");
    // The gate decides at the first piece that lets it.
    for (const std::string_view piece : pieces) {
        const auto protocol = recognise({input.data(), piece.data() + piece.size()});
        if (!protocol) continue;
        require((protocol == Protocol::tls) == input.starts_with("\x16\x03"),
                "TLS is told however it is cut");
        break;
    }
}

/// Reads one message, and writes it as the gate would pass it on.
Task<> pass_on(Script& peer, MessageReader::Kind kind, std::string& message) {
    MessageReader reader(peer, kind);
    const bool has_begun = co_await reader.read_head();
    if (!has_begun) throw Disconnected();
    const bool has_chunks = reader.is_chunked() && !reader.is_done();
    std::string body;
    for (bool has_more = true; has_more;) {
        const std::string piece = co_await reader.read_body();
        body += piece;
        has_more = !piece.empty();
    }
    for (const auto& fields : {reader.head().fields, reader.trailers()}) {
        for (const Field& field : fields)
            require((field.name + field.value).find_first_of("\r\n\0"s) == std::string::npos,
                    "a field is one line");
    }
    message = serialize(reader.head()) + (has_chunks ? as_chunk(body) + last_chunk(reader.trailers()) : body);
}

/// The message as it is passed on, and what follows it.
std::optional<std::pair<std::string, std::string>> read_message(const Pieces& pieces,
                                                                MessageReader::Kind kind) {
    Script peer(pieces);
    std::string message;
    if (!completes(pass_on(peer, kind, message))) return std::nullopt;
    return std::pair(message, peer.rest());
}

void check_http(std::string_view input) {
    const auto kind =
        input.starts_with("HTTP/") ? MessageReader::Kind::response : MessageReader::Kind::request;
    const auto whole = read_message({input}, kind);
    const auto in_pieces = read_message(cut_up(input), kind);
    if (!whole || !in_pieces) return;
    require(whole == in_pieces, "the cuts change neither a message nor where it ends");
    require(read_message({whole->first}, kind) == std::pair(whole->first, ""s),
            "what is passed on is exactly one message");
}

/// Reads a peer's message, and requires that it could be passed on in HTTP/1.
Task<> read_whole(Peer& peer) {
    do {
        const bool arrived = co_await peer.read_head();
        if (!arrived) throw Disconnected();
    } while (peer.head().is_interim());
    const Head& head = peer.head();
    require((head.method + head.target).find_first_of(" \r\n\0"s) == std::string::npos,
            "a request line is one line");
    uint64_t size = 0;
    while (!peer.is_done()) {
        const std::string piece = co_await peer.read_body();
        size += piece.size();
        require(size <= peer.content_length().value_or(size), "no body outgrows its length");
    }
    if (head.method != "CONNECT" && status_allows_body(head.status))
        require(size == peer.content_length().value_or(size), "a body that ends has its length");
    for (const auto& fields : {head.fields, peer.trailers()}) {
        for (const Field& field : fields) {
            require(field.name.find_first_of(": \r\n\0"s) == std::string::npos &&
                        field.value.find_first_of("\r\n\0"s) == std::string::npos,
                    "a field is one line");
        }
    }
}

Task<> answer_stream(Peer& client) {
    co_await read_whole(client);
    constexpr unsigned ok = 200;
    client.put_head({.status = ok}, true);
    client.put_body("body");
    client.put_end({{"trailer", "value"}});
    co_await client.flush();
}

Task<> ask_on_stream(Http2Connection& connection) {
    Http2Stream server(connection);
    server.put_head({.method = "GET", .target = "/", .fields = {{"Host", "a.test"}}}, false);
    co_await server.flush();
    co_await read_whole(server);
}

/// Lets the gate's tasks run between the pieces.
Task<> send_slowly(int socket, std::string bytes) {
    constexpr int turns = 8;
    for (const std::string_view piece : cut_up(bytes)) {
        for (int turn = 0; turn < turns; ++turn) co_await the_loop().yield();
        send(socket, piece.data(), piece.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
        std::array<char, 4096> dropped;
        while (recv(socket, dropped.data(), dropped.size(), MSG_DONTWAIT) > 0) continue;
    }
    shutdown(socket, SHUT_RDWR);
}

/// `frames` follow the preface and the settings.
void check_http2(std::string_view frames, bool is_from_client) {
    static const NetworkPolicy policy;
    static const NetworkJudge judge(policy);
    Session session(the_loop(), judge);
    auto [peer, ours] = make_socket_pair();
    set_nonblocking(ours.get());
    Socket socket(session, std::move(ours));
    std::optional<Http2Connection> connection;
    bool is_refused = false;
    std::string start = "\0\0\0\4\0\0\0\0\0"s;
    if (is_from_client) {
        start.insert(0, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
        connection.emplace(the_loop(), socket,
                           [&](Peer& client) { return noting_refusal(answer_stream(client), is_refused); });
    } else {
        connection.emplace(the_loop(), socket, Scheme::https);
        for (int stream = 0; stream < 2; ++stream)
            the_loop().spawn(noting_refusal(ask_on_stream(*connection), is_refused));
    }
    the_loop().spawn(send_slowly(peer.get(), start.append(frames)));
    require(completes(connection->run()), "a connection ends without throwing");
}

const Target http2_client("http2_client", [](std::string_view input) { check_http2(input, true); });
const Target http2_server("http2_server", [](std::string_view input) { check_http2(input, false); });
const Target socks("socks", check_socks);
const Target proxy("proxy", check_proxy);
const Target tls_hello("tls_hello", check_tls_hello);
const Target http("http", check_http);

}  // namespace
}  // namespace agentbox::gate
