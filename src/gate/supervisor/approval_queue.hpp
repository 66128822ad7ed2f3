#pragma once

#include <deque>

#include "approval/approver.hpp"
#include "gate/shared/messages.hpp"
#include "lifecycle/observer.hpp"

namespace agentbox::gate {

/// Puts the hosts that the gate has denied to the approver, one at a time, while the sandbox runs on.
class ApprovalQueue {
public:
    using OnDecision = std::function<void(const ApprovalReply&)>;
    ApprovalQueue(Approver approver, OnDecision on_decision)
        : approver_(std::move(approver)), on_decision_(std::move(on_decision)) {}

    void add(const Endpoint& target, const Refusal& refusal) { queue_.emplace_back(target, refusal); }
    /// True while a prompt is on the terminal.
    bool is_prompting() const { return holder_ != nullptr; }
    void watch(Poller& poller, Controls& controls);
    /// Takes back all that is open.
    void withdraw();
    void report(Result& result);

private:
    void begin(Controls& controls);
    void settle(Asking::Outcome outcome);
    void stop_asking();

    Approver approver_;
    OnDecision on_decision_;
    std::deque<std::pair<Endpoint, Refusal>> queue_;  ///< the first is being asked
    std::unique_ptr<Asking> asking_;
    Controls* holder_ = nullptr;  ///< set while the sandbox's streams are held
    std::vector<Approval> answered_;
};

}  // namespace agentbox::gate
