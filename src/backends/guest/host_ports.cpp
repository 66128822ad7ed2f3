#include "backends/guest/host_ports.hpp"

#include "core/base/error.hpp"
#include "jobs/socket_requests.hpp"
#include "sys/text.hpp"

namespace agentbox::guest {
namespace {

constexpr size_t most_name_doors = 512;
constexpr size_t most_lent_sockets = 128;
constexpr size_t largest_answer = 4096;
// An honest guest stops before this, though it may see a stream end a moment before we do.
constexpr size_t most_streams_tolerated = most_streams + 128;

bool is_listening(int socket) {
    int listens = 0;
    socklen_t size = sizeof listens;
    return getsockopt(socket, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size) == 0 && listens != 0;
}

bool is_connected(int socket) {
    sockaddr_storage peer{};
    socklen_t size = sizeof peer;
    return getpeername(socket, reinterpret_cast<sockaddr*>(&peer), &size) == 0;
}

}  // namespace

void HostPorts::announce(int listener) {
    const auto door = endpoint_of(listener);
    if (!door) throw SystemError("find the address of a listener", errno);
    link_.send({FrameKind::listen, 0, bytes_of(first_doors_.emplace_back(*door))});
}

void HostPorts::publish(uint16_t port) {
    const Endpoint endpoint = loopback_endpoint(AF_INET, port);
    if (any_of(published_, [&](const auto& each) { return each.first == endpoint; })) return;
    check(published_.emplace_back(endpoint, listen_at(endpoint)).second.get(), "publish the port",
          std::to_string(port));
}

bool HostPorts::is_door(const Endpoint& endpoint) const {
    return contains(first_doors_, endpoint) || contains(name_doors_, endpoint);
}

bool HostPorts::handle(const Frame& frame) {
    if (frame.kind == FrameKind::connect) {
        const auto door = value_of<Endpoint>(frame.payload);
        const bool is_welcome =
            door.type == SOCK_STREAM && is_door(door) && streams_.size() < most_streams_tolerated;
        streams_.accept(frame.id, is_welcome ? dial(door) : Fd(), Multiplexer::Use::socket);
    } else if (frame.kind == FrameKind::datagram) {
        pass_question(frame);
    } else {
        return false;
    }
    return true;
}

void HostPorts::watch(Poller& poller) {
    poller.on_readable(socket_requests_.get(), [this] { lend_socket(); });
    if (link_.is_congested()) return;
    for (uint32_t id = 0; id < flows_.size(); ++id)
        poller.on_readable(flows_[id].socket.get(), [this, id] { pass_answer(id); });
    if (streams_.size() >= most_streams) return;
    for (const auto& entry : published_)
        poller.on_readable(entry.second.get(),
                           [this, &entry] { pass_connection(entry.first, entry.second.get()); });
}

void HostPorts::lend_socket() {
    std::optional<Fd> socket = serve_socket_request(socket_requests_.get());
    if (!socket) return socket_requests_.reset();
    if (lent_.size() >= most_lent_sockets) settle_lent_sockets();
    if (lent_.size() >= most_lent_sockets) lent_.pop_front();
    if (*socket) lent_.push_back(std::move(*socket));
}

/// The gate opens the doors for a name before it answers the look-up, and connects to a published port before
/// we accept. At those two moments we see what became of its sockets, and let go of them.
void HostPorts::settle_lent_sockets() {
    std::erase_if(lent_, [this](const Fd& socket) {
        if (!is_listening(socket.get())) return is_connected(socket.get());
        const auto door = endpoint_of(socket.get());
        if (door && !is_door(*door))
            link_.send({FrameKind::listen, 0, bytes_of(name_doors_.emplace_back(*door))});
        return true;
    });
    for (; name_doors_.size() > most_name_doors; name_doors_.pop_front())
        link_.send({FrameKind::unlisten, 0, bytes_of(name_doors_.front())});
}

void HostPorts::pass_question(const Frame& frame) {
    const auto door = value_of<Endpoint>(frame.payload.substr(0, sizeof(Endpoint)));
    require_well_formed(frame.id < flows_.size() && door.type == SOCK_DGRAM && is_door(door));
    Flow& flow = flows_[frame.id];
    if (!flow.socket || flow.door != door) flow = {door, dial(door)};
    const std::string_view question = frame.payload.substr(sizeof door);
    send(flow.socket.get(), question.data(), question.size(), 0);  // a datagram may be lost
}

void HostPorts::pass_answer(uint32_t id) {
    std::array<char, largest_answer> answer;
    const ssize_t count = recv(flows_[id].socket.get(), answer.data(), answer.size(), 0);
    if (count < 0) return;
    settle_lent_sockets();
    link_.send(
        {FrameKind::datagram, id, std::string(bytes_of(flows_[id].door)).append(answer.data(), count)});
}

void HostPorts::pass_connection(const Endpoint& endpoint, int listener) {
    Fd connection(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
    settle_lent_sockets();
    if (!connection) return;
    link_.send({FrameKind::connect, streams_.open(std::move(connection), Multiplexer::Use::socket),
                bytes_of(endpoint)});
}

}  // namespace agentbox::guest
