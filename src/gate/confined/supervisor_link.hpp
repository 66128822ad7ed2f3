#pragma once

#include "gate/confined/io/loop.hpp"
#include "gate/shared/messages.hpp"

namespace agentbox::gate {

/// What the gate tells the supervisor, and asks of it.
class SupervisorLink {
public:
    SupervisorLink(Loop& loop, Channel& channel) : channel_(channel), replied_(loop) {}

    /// Sends it now, after all that is queued.
    void send(FromGate message);
    /// For what comes with every request, and should not wake the supervisor each time.
    void queue(FromGate message);
    void flush();
    /// Sends all that belongs into a command's result.
    void end_command();

    void see(Event event) { queue(std::move(event)); }
    void warn(const std::string& message) { send(Warning{message}); }
    void record(const Refusal& refusal) { send(refusal); }
    /// Records an objection, if there is one, and throws it as a Failure.
    void enforce(const Objection& objection);
    /// For a name that was answered only so that its connection can be asked about. It counts as denied
    /// if no connection comes.
    void defer(const Refusal& refusal);
    void cancel_deferred(const std::string& target) { deferred_.erase(target); }
    /// Gives the counters for its bytes.
    std::shared_ptr<Traffic> count_connection(const std::string& target);

    /// A descriptor that comes with the reply is put in `descriptor`.
    Task<Reply> ask(Request::Kind kind, const std::string& subject, Fd* descriptor = nullptr);
    Task<Reply> ask(Request request, Fd* descriptor = nullptr);
    /// A TCP socket in the sandbox's network; empty on failure.
    Task<Fd> socket_inside(int family);
    void deliver(const Reply& reply, Fd descriptor);

private:
    void send_queued();

    Channel& channel_;
    std::string queued_;  ///< frames, for write, since sendmsg could pass descriptors
    std::map<std::string, Refusal> deferred_;
    std::map<std::string, std::shared_ptr<Traffic>> traffic_;
    std::map<uint64_t, std::pair<Reply, Fd>> replies_;
    Alarm replied_;
    uint64_t last_id_ = 0;
    size_t open_requests_ = 0;
};

}  // namespace agentbox::gate
