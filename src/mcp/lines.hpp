#pragma once

#include <functional>
#include <string>

#include "sys/event_loop.hpp"

namespace agentbox::mcp {

/// The stdio transport: one message a line. It never blocks, and holds a bounded amount either way.
class Lines {
public:
    static constexpr size_t longest = size_t{16} << 20;

    struct Listener {
        std::function<void(std::string_view)> on_line;
        std::function<void()> on_overlong;  ///< as soon as it is known; the rest of that line is dropped
    };

    explicit Lines(Listener listener) : listener_(std::move(listener)) {}

    void send(std::string_view line);
    void watch(Poller& poller);

    bool has_input_ended() const { return has_input_ended_; }
    bool has_reader() const { return has_reader_; }
    bool is_flushed() const { return unsent_.empty(); }

private:
    void read_some();
    void end_line();
    void write_some();

    Listener listener_;
    std::string line_;
    bool is_dropping_ = false;
    bool has_input_ended_ = false;
    std::string unsent_;
    size_t sent_ = 0;  ///< of `unsent_`
    bool has_reader_ = true;
};

}  // namespace agentbox::mcp
