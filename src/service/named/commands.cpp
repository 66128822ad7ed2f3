// A named sandbox's commands. They are started and answered only between turns of the event loop, so that
// no handler meets one that is gone.

#include <sys/wait.h>

#include "service/named/named_sandbox.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox::service {

using namespace std::chrono_literals;

void NamedSandbox::hear(Channel::Received received) {
    const protocol::JobId job = job_of(received.message);
    if (std::holds_alternative<protocol::Emptied>(received.message)) live_jobs_.erase(job);
    for (RemoteCommand& command : commands_) {
        if (command.has_started() && command.job() == job) return command.hear(std::move(received));
    }
}

void NamedSandbox::start_commands() {
    if (!ready_at_) return;
    // While a question about one command is open, the others are still answered.
    const auto meanwhile = [this](Poller& poller) {
        answer_commands();
        if (!supervisor_->is_over()) watch(poller);
    };
    const auto next_waiting = [this] {
        return std::find_if_not(commands_.begin(), commands_.end(), std::mem_fn(&RemoteCommand::has_started));
    };
    for (auto command = next_waiting(); command != commands_.end(); command = next_waiting()) {
        share_notices();
        try {
            if (is_ending()) fail("the sandbox {} is ending", description_.name);
            Terms terms = terms_of_exec(command->request(), command->result().id, policy_,
                                        supervisor_->plan(), supervisor_->services().additions());
            follower_->before_command(!live_jobs_.empty());
            if (autosave_) autosave_->note_activity();
            if (++last_job_ == protocol::sole_job) ++last_job_;
            if (command->start(*supervisor_, last_job_, std::move(terms), meanwhile)) {
                live_jobs_.insert(last_job_);
                ++description_.commands;
                continue;
            }
        } catch (const std::exception& error) {
            command->refuse(error);
        }
        answer(command);
    }
}

void NamedSandbox::answer_commands() {
    for (auto next = commands_.begin(); next != commands_.end();) {
        const auto command = next++;
        if (!command->awaits_verdict()) continue;
        share_notices();
        if (follower_) follower_->after_command();  // before its caller can go on to change the host
        command->explain_complaints(policy_, host_);
        command->judge(command->ending());
        if (cause_) tell_of_ending(command->result());
        drain_.report();
        drain_.add(command->take_streams());
        answer(command);
    }
}

/// A command that answers SIGTERM with exit 0 has still not done its work.
void NamedSandbox::tell_of_ending(Result& result) const {
    const std::string message = fmt::format("the sandbox has ended: {}", cause_->text);
    notice(message);
    if (!result.error) result.error = message;
    if (cause_->reason != Reason::timeout) return;
    note_limit(name_of(Reason::timeout), result);
    if (result.exit_code != 0) return;
    result.reason = Reason::timeout;
    result.exit_code = exit_code::timeout;
}

/// What has been noticed since `share_notices` is about this command alone.
void NamedSandbox::answer(Commands::iterator command) {
    audit_.record_end(command->command(), command->result());
    for (const std::string& line : notices_.take()) command->tell(line);
    closing_links_.add(std::move(*command).answer());
    commands_.erase(command);
    used_at_ = Clock::now();
}

/// The gate cannot tell whose connection it refused, so all who are there hear of it, or else the next.
void NamedSandbox::share_notices() {
    if (commands_.empty()) return notices_.collect();
    for (const std::string& line : notices_.take()) {
        for (RemoteCommand& command : commands_) command.tell(line);
    }
}

void NamedSandbox::settle_last_commands() {
    for (RemoteCommand& command : commands_) {
        if (command.has_started()) command.note_sandbox_ended();
    }
    // A client with a slow reader gets its result later, and must not hold up `stop`.
    const auto last_moment = Clock::now() + 1s;
    const auto is_delivering = [](const RemoteCommand& each) {
        return each.has_started() && !each.awaits_verdict();
    };
    for (Poller poller; any_of(commands_, is_delivering) && Clock::now() < last_moment; poller.wait()) {
        for (RemoteCommand& command : commands_) command.watch(poller);
        poller.at(last_moment, [] {});
    }
    share_notices();
    while (!commands_.empty()) {
        RemoteCommand& command = commands_.front();
        Ending ending = command.ending();
        if (cause_ && !ending.wait_status) ending.aborted_by = SIGKILL;
        if (command.has_started()) {
            command.judge(ending);
            if (cause_) tell_of_ending(command.result());
        } else {
            command.refuse(Error("the sandbox has ended"));
        }
        answer(commands_.begin());
    }
}

}  // namespace agentbox::service
