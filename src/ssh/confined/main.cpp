// The filter's process. It holds no private key and no connection to an agent.

#include "ssh/confined/main.hpp"

#include <array>
#include <cstdlib>
#include <ctime>
#include <list>

#include "core/base/files.hpp"
#include "gate/shared/openssl.hpp"
#include "privsep/listener.hpp"
#include "privsep/parser.hpp"
#include "ssh/confined/client.hpp"
#include "sys/event_loop.hpp"

namespace agentbox::ssh {
namespace {

constexpr size_t most_connections = 256;

struct Connection {
    Fd socket;  ///< closed when it is over
    Client client;
    std::string unread;
    std::string unsent;

    /// A client that does not take its answers is not listened to.
    void watch(Poller& poller) {
        if (!unsent.empty()) return poller.on_writable(socket.get(), [this] { write_some(); });
        poller.on_readable(socket.get(), [this] { read_some(); });
    }

    void read_some() {
        std::array<char, 4096> block{};
        const ssize_t count = read(socket.get(), block.data(), block.size());
        if (count < 0 && errno == EAGAIN) return;
        if (count <= 0) return socket.reset();
        unread.append(block.data(), count);
        answer_next();
    }

    void write_some() {
        const ssize_t count = write(socket.get(), unsent.data(), unsent.size());
        if (count < 0 && errno == EAGAIN) return;
        if (count < 0) return socket.reset();
        if (unsent.erase(0, count).empty()) answer_next();
    }

    void answer_next() try {
        const size_t size = whole_message(unread);
        if (size == 0) return;
        unsent = as_string(client.answer(Reader(unread).string(), time(nullptr)));
        unread.erase(0, size);
    } catch (const Error&) {
        socket.reset();
    }
};

Link::Received next_from(Link& supervisor) {
    auto received = supervisor.wait_and_receive();
    if (!received) _exit(EXIT_SUCCESS);
    return std::move(*received);
}

[[noreturn]] void serve(Link& supervisor) {
    const Link::Received first = next_from(supervisor);
    const auto& setup = std::get<Setup>(first.message);
    const int listener = first.descriptors.at(0).get();
    // Everyone waits for one signature, as they would at an agent.
    const Outside outside{[&](const Message& request) {
                              supervisor.send(request);
                              return std::get<Answer>(next_from(supervisor).message).message;
                          },
                          [&](Refusal refusal) { supervisor.send(refusal); }};
    std::list<Connection> connections;
    for (Poller poller;; poller.wait()) {
        connections.remove_if([](const Connection& each) { return !each.socket; });
        for (Connection& connection : connections) connection.watch(poller);
        poller.on_readable(supervisor.descriptor(), [] { _exit(EXIT_SUCCESS); });
        poller.on_readable(connections.size() < most_connections ? listener : -1, [&] {
            if (Fd socket{accept4(listener, nullptr, nullptr, SOCK_NONBLOCK)})
                connections.push_back({std::move(socket), Client(setup, outside)});
        });
    }
}

}  // namespace

void run_if_filter(const std::vector<std::string>& arguments) {
    constexpr size_t largest_message = size_t{16} << 20;
    if (arguments.size() != 1 || arguments[0] != process_name) return;
    Link supervisor(Fd(privsep::link_descriptor), largest_message);
    privsep::confine_to_listener(process_name);
    gate::start_openssl();
    serve(supervisor);
}

}  // namespace agentbox::ssh
