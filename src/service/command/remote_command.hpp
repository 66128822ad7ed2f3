#pragma once

#include "service/command/job_usage.hpp"
#include "service/command/terms.hpp"
#include "supervisor/launch.hpp"

namespace agentbox::service {

/// The supervisor's side of a command whose CommandIo is at the other end of a control socket.
/// If the client goes away, the command is killed.
class RemoteCommand {
public:
    /// `result` has the command's id.
    RemoteCommand(control::Link client, control::Exec request, std::vector<Fd> streams, Result result);

    const control::Exec& request() const { return request_; }
    void introduce_to(AuditTrail& audit) const;
    const std::vector<std::string>& command() const { return request_.spawn.arguments; }
    Result& result() { return result_; }
    protocol::JobId job() const { return job_; }

    /// Screens the command and spawns it. False if it is not to run, and the result says why. Throws.
    [[nodiscard]] bool start(Supervisor& supervisor, protocol::JobId job, Terms terms,
                             const std::function<void(Poller&)>& meanwhile);
    void watch(Poller& poller);
    /// What init says of its job.
    void hear(Channel::Received received);
    void tell(const std::string& line) { client_.post_unless_behind(control::Notice{line}); }
    /// There is no process left in the sandbox.
    void note_sandbox_ended();

    bool has_started() const { return supervisor_ != nullptr; }
    bool is_abandoned() const { return is_abandoned_; }
    /// It has ended, the client has its output, and if it was killed, nothing of it is left.
    bool awaits_verdict() const {
        return has_ended_ && (delivery_ || early_delivery_) && (is_emptied_ || !killed_at_);
    }
    /// For a command that is one among several.
    const Ending& ending() const { return ending_; }
    /// Says which of the paths that the command complained of are kept from it. Comes before `judge`.
    void explain_complaints(const Policy& policy, const Host& host);
    void judge(const Ending& ending);
    void refuse(const std::exception& error);
    /// The output streams that background processes still hold.
    std::vector<Fd> take_streams() { return std::move(streams_); }
    /// Posts the result, and gives up the link, which may have a backlog.
    control::Link answer() &&;

private:
    void listen();
    void kill(const Delivery& cause);
    void pass_on_terminal(const std::vector<Fd>& descriptors);
    void note_end();
    void take_usage();

    control::Link client_;
    control::Exec request_;
    std::vector<Fd> streams_;
    Result result_;
    Supervisor* supervisor_ = nullptr;
    protocol::JobId job_ = protocol::sole_job;
    Limits limits_;
    Path folder_;
    std::vector<std::string> complaints_;
    bool has_named_paths_ = false;
    std::optional<JobUsage> usage_;  ///< there for a command that is one among several

    Ending ending_;
    std::optional<protocol::SetupFailed> setup_failure_;
    std::optional<Delivery> delivery_;
    std::optional<Delivery> early_delivery_;
    Clock::time_point started_at_;
    std::optional<Clock::time_point> killed_at_;
    bool awaits_terminal_ = false;
    bool has_ended_ = false;
    bool is_emptied_ = false;
    bool is_abandoned_ = false;
};

/// Sends the backlogs of links that have nothing more to say, and then closes them.
class ClosingLinks {
public:
    void add(control::Link link);
    void watch(Poller& poller);
    /// Waits a little for slow readers.
    void finish();

private:
    std::list<control::Link> links_;
};

}  // namespace agentbox::service
