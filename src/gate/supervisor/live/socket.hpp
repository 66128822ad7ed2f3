#pragma once

// The socket by which `agentbox net` reaches a running sandbox: STATE/net/ID. Two walls keep sandboxes from
// it. None is shown that folder, and each end checks that the other is not confined.

#include <functional>
#include <list>

#include "gate/supervisor/live/protocol.hpp"
#include "host/host.hpp"
#include "sys/event_loop.hpp"

namespace agentbox::gate::live {

/// A run listens only once it has lasted this long, so that a short one pays nothing.
constexpr std::chrono::milliseconds listening_delay{200};

/// The supervisor's end.
class Server {
public:
    /// May throw, and the client is then told why.
    using Handler = std::function<State(const Question& question, pid_t client)>;

    /// Throws.
    Server(const Host& host, std::string id, Handler handler);
    Server(const Server&) = delete;
    ~Server();

    void watch(Poller& poller);

private:
    void admit();
    /// False while the question has yet to come.
    bool serve(Link& client) const;

    std::string id_;
    Handler handler_;
    Fd folder_;
    Fd listener_;
    std::list<Link> clients_;
    Clock::time_point closed_until_;
};

/// Sorted. Some may have been killed.
std::vector<std::string> list_ids(const Host& host);
/// Nothing if no sandbox with this id is running. Throws if it refuses or does not answer.
std::optional<State> ask(const Host& host, const std::string& id, const Question& question);

}  // namespace agentbox::gate::live
