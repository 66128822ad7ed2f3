#pragma once

#include <deque>
#include <thread>

#include "sys/event_loop.hpp"
#include "sys/files.hpp"

namespace agentbox {

/// Serves connections one at a time on a thread, because reading a workspace can take seconds and the
/// supervisor's loop must go on watching the limits.
class FileServer {
public:
    using Pause = std::function<void(bool)>;
    /// Runs on the thread. What it asks of its `Pause` is done on the loop.
    using Serve = std::function<void(int connection, const Pause&)>;

    FileServer(Serve serve, Pause pause) : serve_(std::move(serve)), pause_(std::move(pause)) {}
    FileServer(const FileServer&) = delete;
    /// Waits for the request at hand, and hangs up on the others.
    ~FileServer();

    void add(Fd connection);
    void watch(Poller& poller);

private:
    enum class Note : char { pause, resume, done };

    void start_next();
    void hear_note();

    Serve serve_;
    Pause pause_;
    Pipe notes_ = make_pipe();
    std::deque<Fd> connections_;  ///< the first is being served
    std::thread thread_;
};

}  // namespace agentbox
