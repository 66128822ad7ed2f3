#include "gate/supervisor/gate_process.hpp"

namespace agentbox::gate {
namespace {

constexpr size_t largest_message = 64 * 1024;  // and so the bound on every text that the gate sends
constexpr size_t most_unread_messages = 1024;
static_assert(channel_descriptor == privsep::link_descriptor);

}  // namespace

GateProcess::GateProcess() : channel_(std::make_shared<Channel>(std::move(child_.link), largest_message)) {}

void GateProcess::post(const ToGate& message, int descriptor) try {
    if (channel_->backlog() >= most_unread_messages) fail("it does not read its messages");
    if (failure_.empty())
        channel_->post(message, descriptor < 0 ? std::vector<int>() : std::vector{descriptor});
} catch (const Error& error) {
    failure_ = error.what();
}

void GateProcess::watch(Poller& poller, const std::function<void()>& on_news) {
    if (!failure_.empty()) return poller.at(Clock::now(), on_news);
    channel_->watch_backlog(poller);
    poller.on_readable(channel_->descriptor(), [on_news, keep = channel_] { on_news(); });
}

std::optional<FromGate> GateProcess::receive() {
    if (!failure_.empty()) throw Error(failure_);
    auto received = channel_->receive();
    if (channel_->has_ended()) fail("its process ended");
    if (!received) return std::nullopt;
    auto* message = std::get_if<FromGate>(&received->message);
    if (message == nullptr) fail("it sent a message out of turn");
    return std::move(*message);
}

}  // namespace agentbox::gate
