#include "service/control/listener.hpp"

#include "sys/files.hpp"

namespace agentbox::service {

using namespace std::chrono_literals;

ControlListener::ControlListener(Address address, Handler on_request)
    : address_(std::move(address)), on_request_(std::move(on_request)), ours_(confinement_of(getpid())) {
    if (!ours_) fail("cannot read /proc, and so could not tell who connects; use 'agentbox run' here");
    listener_ = registry_.listen(address_);
    last_words_ = registry_.open_last_words(address_);
}

void ControlListener::leave_last_words(std::string_view text) const {
    try_write_all(last_words_.get(), fmt::format("{}\n", text));
}

void ControlListener::watch(Poller& poller) {
    for (auto client = silent_.begin(); client != silent_.end(); ++client) {
        poller.on_readable(client->descriptor(), [this, client] {
            if (serve(*client)) silent_.erase(client);
        });
    }
    if (Clock::now() < closed_until_) return poller.at(closed_until_, [] {});
    poller.on_readable(listener_.get(), [this] { admit(); });
}

void ControlListener::admit() {
    Fd connection(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!connection) {
        if (errno != EAGAIN) closed_until_ = Clock::now() + 50ms;  // out of descriptors, most likely
        return;
    }
    control::Link client(std::move(connection));
    try {
        require_owner(client.descriptor());
    } catch (const Error& error) {
        return client.post(control::Refused{error.what()});
    }
    if (!serve(client)) silent_.push_back(std::move(client));
}

void ControlListener::require_owner(int connection) const {
    const ucred peer = peer_of(connection);
    if (peer.uid != geteuid()) fail("the {} {} is another user's", noun_for(address_.kind), address_.name);
    const auto theirs = confinement_of(peer.pid);
    if (theirs && theirs->user_namespace == ours_->user_namespace &&
        theirs->seccomp_filters <= ours_->seccomp_filters) {
        return;
    }
    fail("the {} {} serves no process that is more confined than the one that started it",
         noun_for(address_.kind), address_.name);
}

bool ControlListener::serve(control::Link& client) const {
    try {
        auto request = client.receive();
        if (!request) return client.has_ended();
        on_request_(client, std::move(*request));
    } catch (const std::exception& error) {
        client.post(control::Refused::from(error));
    }
    return true;
}

}  // namespace agentbox::service
