#include "backends/guest/guest_ports.hpp"

namespace agentbox::guest {
namespace {

using namespace std::chrono_literals;

constexpr size_t largest_question = 4096;

/// A server may listen on either loopback address.
Fd dial_server(uint16_t port) {
    constexpr int patience_ms = 100;  // loopback refuses at once, so a slower answer means a busy server
    for (const int family : {AF_INET, AF_INET6}) {
        Fd socket = dial(loopback_endpoint(family, port));
        pollfd outcome{socket.get(), POLLOUT, 0};
        if (socket && poll(&outcome, 1, patience_ms) >= 0 && (outcome.revents & (POLLERR | POLLHUP)) == 0)
            return socket;
    }
    return {};
}

}  // namespace

bool GuestPorts::handle(const Frame& frame) {
    switch (frame.kind) {
        case FrameKind::listen: {
            // It fails if the command has taken the port at every address. The proxy still serves that name.
            const auto door = value_of<Endpoint>(frame.payload);
            doors_[door] = listen_at(door);
            return true;
        }
        case FrameKind::unlisten: doors_.erase(value_of<Endpoint>(frame.payload)); return true;
        case FrameKind::connect:
            streams_.accept(frame.id, dial_server(value_of<Endpoint>(frame.payload).port),
                            Multiplexer::Use::socket);
            return true;
        case FrameKind::datagram: pass_answer(frame); return true;
        default: return false;
    }
}

void GuestPorts::watch(Poller& poller) {
    if (link_.is_congested()) return;
    const bool is_resting = accept_again_at_.has_value();
    if (is_resting) poller.at(*accept_again_at_, [this] { accept_again_at_.reset(); });
    for (const auto& entry : doors_) {
        const Endpoint door = entry.first;
        if (door.type == SOCK_STREAM && (is_resting || streams_.size() >= most_streams)) continue;
        poller.on_readable(entry.second.get(), [this, door] {
            const auto found = doors_.find(door);
            if (found == doors_.end()) return;
            if (door.type == SOCK_STREAM) return pass_connection(door, found->second.get());
            pass_question(door, found->second.get());
        });
    }
}

void GuestPorts::pass_connection(const Endpoint& door, int listener) {
    Fd connection(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
    if (!connection) {
        if (errno != EAGAIN) accept_again_at_ = Clock::now() + 100ms;  // out of descriptors or memory
        return;
    }
    link_.send(
        {FrameKind::connect, streams_.open(std::move(connection), Multiplexer::Use::socket), bytes_of(door)});
}

void GuestPorts::pass_question(const Endpoint& door, int socket) {
    std::array<char, largest_question> question;
    Sender sender;
    const ssize_t count = recvfrom(socket, question.data(), question.size(), 0,
                                   reinterpret_cast<sockaddr*>(&sender.address), &sender.size);
    if (count < 0) return;
    const uint32_t flow = next_flow_++ % most_flows;
    senders_[flow] = sender;
    link_.send({FrameKind::datagram, flow, std::string(bytes_of(door)).append(question.data(), count)});
}

void GuestPorts::pass_answer(const Frame& frame) {
    const auto door = doors_.find(value_of<Endpoint>(frame.payload.substr(0, sizeof(Endpoint))));
    if (door == doors_.end()) return;
    const Sender& sender = senders_.at(frame.id);
    const std::string_view answer = frame.payload.substr(sizeof(Endpoint));
    sendto(door->second.get(), answer.data(), answer.size(), 0,
           reinterpret_cast<const sockaddr*>(&sender.address), sender.size);
}

}  // namespace agentbox::guest
