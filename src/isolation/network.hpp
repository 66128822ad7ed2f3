#pragma once

// The sandbox's network: loopback, and sockets in it that the supervisor holds.

#include <pthread.h>

#include <functional>
#include <mutex>

#include "isolation/furnish.hpp"
#include "sys/socket_source.hpp"

namespace agentbox {

/// A network namespace with loopback up. It takes as long to make as all the mounts, so a thread makes it
/// meanwhile.
class NewNetwork {
public:
    /// The thread goes on to `afterwards`, whose exception comes out of `enter`.
    explicit NewNetwork(std::function<void()> afterwards);
    NewNetwork(const NewNetwork&) = delete;
    ~NewNetwork() { wait(); }

    /// Waits for the thread to end, and moves this one into the namespace.
    void enter();

private:
    void make() noexcept;
    void wait();

    std::function<void()> afterwards_;
    std::exception_ptr failure_;
    std::optional<pthread_t> thread_;
    Fd namespace_;
    int error_ = 0;
};

/// `root` is the sandbox's root, still writable.
Fd open_listener(const Listener& listener, const Plan& plan, int root);

/// In init: answers one request from a RemoteSocketSource. False once that is gone.
bool serve_socket_request(int connection);

class RemoteSocketSource final : public SocketSource {
public:
    explicit RemoteSocketSource(Fd connection);
    Fd make_socket(int family, int type) override;

private:
    std::mutex one_at_a_time_;
    Fd connection_;
};

}  // namespace agentbox
