#pragma once

#include "service/control/protocol.hpp"
#include "service/control/registry.hpp"

namespace agentbox::service {

/// The listening end of a control socket. It holds the name, and admits only the owner, outside any sandbox.
class ControlListener {
public:
    /// May keep the link. If it throws, the client is told why, and otherwise the link is closed.
    using Handler = std::function<void(control::Link& client, control::Link::Received request)>;

    /// Throws if the name is taken.
    ControlListener(Address address, Handler on_request);
    ControlListener(const ControlListener&) = delete;
    ~ControlListener() { registry_.withdraw(address_, last_words_.get()); }

    void watch(Poller& poller);
    void leave_last_words(std::string_view text) const;
    int last_words() const { return last_words_.get(); }

private:
    void admit();
    void require_owner(int connection) const;
    /// False while the request has yet to come.
    bool serve(control::Link& client) const;

    Address address_;
    Handler on_request_;
    Registry registry_{Registry::IfMissing::create};
    std::optional<Confinement> ours_;
    Fd listener_;
    Fd last_words_;
    std::list<control::Link> silent_;
    Clock::time_point closed_until_;
};

}  // namespace agentbox::service
