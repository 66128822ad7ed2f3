#pragma once

#include "isolation/confine.hpp"

namespace agentbox {

/// Init once the walls stand: starts commands, signals them and reaps.
class Jobs {
public:
    Jobs(const Plan& plan, const Filters& filters, Channel& supervisor, Fd socket_requests)
        : plan_(plan),
          filters_(filters),
          supervisor_(supervisor),
          socket_requests_(std::move(socket_requests)) {}

    /// Returns when the supervisor hangs up, or a command that ends the sandbox has ended.
    void serve();
    bool has_started_command() const { return has_started_command_; }

private:
    void obey(const Channel::Received& received);
    void signal_everyone(int number) const;
    void reap();

    const Plan& plan_;
    const Filters& filters_;
    Channel& supervisor_;
    Fd socket_requests_;
    std::optional<pid_t> command_;
    bool has_started_command_ = false;
    bool ends_with_command_ = false;
    bool is_paused_ = false;
};

/// In init: returns when no other process is left.
protocol::Emptied kill_all_processes(const Plan& plan);

}  // namespace agentbox
