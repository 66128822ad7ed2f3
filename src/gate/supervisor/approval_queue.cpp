#include "gate/supervisor/approval_queue.hpp"

namespace agentbox::gate {
namespace {

Decision decision_of(const Asking::Outcome& outcome) {
    if (outcome.answer == Answer::once) return Decision::once;
    if (outcome.answer == Answer::run) return Decision::run;
    return outcome.by == "withdrawn" ? Decision::withdrawn : Decision::no;
}

}  // namespace

void ApprovalQueue::watch(Poller& poller, Controls& controls) {
    // In a turn of its own, since the streams may already be part of this one.
    if (!asking_ && !queue_.empty()) poller.at(Clock::now(), [this, &controls] { begin(controls); });
    if (!asking_) return;
    if (!asking_->outcome) return asking_->watch(poller);

    const Asking::Outcome outcome = *asking_->outcome;
    stop_asking();
    settle(outcome);
    // Nobody is there, so the others need not wait in turn.
    while (outcome.by == "timeout" && approver_.uses_terminal() && !queue_.empty()) settle(outcome);
    poller.at(Clock::now(), [] {});
}

void ApprovalQueue::begin(Controls& controls) {
    if (queue_.empty()) return;
    if (approver_.uses_terminal()) {
        holder_ = &controls;
        controls.hold_streams([this] {
            holder_ = nullptr;
            withdraw();
        });
    }
    const Refusal& refusal = queue_.front().second;
    asking_ = approver_.start({Question::Kind::host, refusal.target, refusal.reason, refusal.hint, true});
}

void ApprovalQueue::stop_asking() {
    asking_.reset();
    if (holder_ != nullptr) std::exchange(holder_, nullptr)->release_streams();
}

void ApprovalQueue::settle(Asking::Outcome outcome) {
    const Endpoint& target = queue_.front().first;
    on_decision_({target, decision_of(outcome)});
    answered_.push_back({"host", target.str(), std::string(name_of(outcome.answer)), std::move(outcome.by)});
    queue_.pop_front();
}

void ApprovalQueue::withdraw() {
    stop_asking();
    while (!queue_.empty()) settle({Answer::no, "withdrawn"});
}

void ApprovalQueue::report(Result& result) {
    for (Approval& approval : std::exchange(answered_, {})) result.approvals.add(std::move(approval));
}

}  // namespace agentbox::gate
