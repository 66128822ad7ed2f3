#pragma once

#include "sys/event_loop.hpp"
#include "sys/files.hpp"

namespace agentbox {

/// Gives the command the caller's stdin, and takes from it only what the command reads.
///
/// The descriptor itself stays out: a command could chmod the file behind it, or reopen a pipe for
/// writing and feed commands to the shell that reads it.
class InputFeed {
public:
    explicit InputFeed(int source);
    InputFeed(const InputFeed&) = delete;
    /// Settles the source's position.
    ~InputFeed();

    /// What the command reads from.
    int descriptor() const { return snapshot_ ? snapshot_.get() : inner_.read.get(); }
    void watch(Poller& poller);

private:
    enum class Kind { file, pipe, socket, device };

    bool take_snapshot(off_t size);
    void offer();
    ssize_t copy_without_taking();
    void take(size_t count);
    bool is_exact() const;

    int source_;
    Kind kind_ = Kind::device;
    Fd snapshot_;
    Pipe inner_;
    size_t offered_ = 0;  ///< in the inner pipe, and still in the source
    uint64_t taken_ = 0;
    bool has_room_ = true;
};

}  // namespace agentbox
