#pragma once

#include <semaphore.h>

#include <functional>

#include "core/socket_caller.hpp"
#include "core/spec.hpp"

namespace agentbox {

/// Keeps the host's unix sockets out of reach before Landlock ABI 9.
///
/// seccomp holds every call that can name a socket's address. Another thread could change the address, the
/// descriptor or the path after a check, so no such call goes on: the proxy makes it, on copies. It is a
/// thread of init, which no signal from inside can stop. It shares the command's user, root and Landlock
/// rules, and has a filter of its own. broker/socket_broker.cpp brings it the calls.
class SocketProxy {
public:
    /// Comes before `confine`, whose filters the thread must not inherit. Never destroyed.
    SocketProxy(Spec& spec, const Filter& filter, int scratch);
    /// Null unless init has one.
    static inline SocketProxy* instance = nullptr;

    /// Hands the thread a job. `run` waits for it, and passes on what it throws.
    void start(std::function<void()> job);
    void run(std::function<void()> job);

    // On the thread. These throw the errno for the caller.
    /// Leaves init's table of descriptors, or a reaper would be born holding a command's socket open.
    void unshare_descriptors(const LandlockPlan& plan);
    /// Whether `thread` is init or a forked copy of it, whose calls may go on unchecked.
    bool is_inits_own(pid_t thread) const;
    /// The address and the control data of `message` lie in the caller's memory.
    void connect(const SocketCaller& caller, const Fd& socket, const msghdr& message);
    size_t send(const SocketCaller& caller, const Fd& socket, const msghdr& message, iovec bytes, int flags);

private:
    Fd replace_path(const SocketCaller& caller, const Fd& socket, std::vector<char>& address);

    sem_t has_job_{};
    sem_t is_done_{};
    std::function<void()> job_;
    std::exception_ptr failure_;
    int locks_;          ///< a pipe, on which each copy of init locks the byte at its process id
    dev_t scratch_ = 0;  ///< the sandbox's tmpfs, where the host binds nothing
    // Socket files, held open so that no other takes their inode numbers. A file is bound only once.
    std::vector<Fd> granted_;
    Fd last_found_;
};

}  // namespace agentbox
