#pragma once

#include "gate/shared/messages.hpp"
#include "privsep/parser.hpp"

namespace agentbox::gate {

/// The running gate, and the channel to it, on which nothing ever waits.
class GateProcess {
public:
    GateProcess();

    /// A failure shows at the next `receive`.
    void post(const ToGate& message, int descriptor);
    size_t backlog() const { return channel_->backlog(); }
    void watch(Poller& poller, const std::function<void()>& on_news);
    /// Nothing if no whole message has come. Throws, with the cause, if the gate is gone or breaks the form.
    std::optional<FromGate> receive();

private:
    privsep::Child child_{process_name};
    std::shared_ptr<Channel> channel_;  ///< a turn of the poller may outlast us
    std::string failure_;
};

}  // namespace agentbox::gate
