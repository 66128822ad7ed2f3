#include "gate/confined/supervisor_link.hpp"

#include "core/base/files.hpp"
#include "core/framing.hpp"
#include "gate/confined/failure.hpp"

namespace agentbox::gate {
namespace {

constexpr size_t most_queued_bytes = 8192;
constexpr size_t most_deferred = 1000;

}  // namespace

void SupervisorLink::send(FromGate message) {
    queue(std::move(message));
    send_queued();
}

void SupervisorLink::queue(FromGate message) {
    queued_ += framed(encode(std::move(message)));
    if (queued_.size() >= most_queued_bytes) send_queued();
}

void SupervisorLink::send_queued() {
    // Nothing may go on unrecorded.
    if (!try_write_all(channel_.descriptor(), std::exchange(queued_, {}))) _exit(EXIT_FAILURE);
}

void SupervisorLink::flush() {
    for (const auto& [target, traffic] : traffic_) {
        if (traffic->connections + traffic->sent + traffic->received > 0)
            queue(std::exchange(*traffic, {target}));
    }
    std::erase_if(traffic_, [](const auto& entry) { return entry.second.use_count() == 1; });
    send_queued();
}

void SupervisorLink::end_command() {
    for (const auto& [target, refusal] : std::exchange(deferred_, {})) record(refusal);
    flush();
    send(Flushed{});
}

void SupervisorLink::enforce(const Objection& objection) {
    if (!objection) return;
    record(*objection);
    throw Failure(Status::forbidden, describe(*objection));
}

void SupervisorLink::defer(const Refusal& refusal) {
    if (deferred_.size() == most_deferred) return record(refusal);
    deferred_.emplace(refusal.target, refusal);
}

std::shared_ptr<Traffic> SupervisorLink::count_connection(const std::string& target) {
    std::shared_ptr<Traffic>& traffic = traffic_[target];
    if (!traffic) traffic = std::make_shared<Traffic>(Traffic{target});
    ++traffic->connections;
    return traffic;
}

Task<Reply> SupervisorLink::ask(Request::Kind kind, const std::string& subject, Fd* descriptor) {
    return ask(Request{.kind = kind, .subject = subject}, descriptor);
}

Task<Reply> SupervisorLink::ask(Request request, Fd* descriptor) {
    while (open_requests_ == most_open_requests) co_await replied_.wait_until();
    ++open_requests_;
    const uint64_t id = request.id = ++last_id_;
    send(std::move(request));
    while (!replies_.contains(id)) co_await replied_.wait_until();
    auto reply = replies_.extract(id);
    if (descriptor != nullptr) *descriptor = std::move(reply.mapped().second);
    co_return std::move(reply.mapped().first);
}

Task<Fd> SupervisorLink::socket_inside(int family) {
    const auto kind =
        family == AF_INET ? Request::Kind::ipv4_socket_inside : Request::Kind::ipv6_socket_inside;
    const std::string no_subject;
    Fd socket;
    co_await ask(kind, no_subject, &socket);
    co_return socket;
}

void SupervisorLink::deliver(const Reply& reply, Fd descriptor) {
    replies_.try_emplace(reply.id, reply, std::move(descriptor));
    --open_requests_;
    replied_.wake_all();
}

}  // namespace agentbox::gate
