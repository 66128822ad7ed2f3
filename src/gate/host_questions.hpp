#pragma once

#include <deque>

#include "approval/approver.hpp"
#include "gate/gate.hpp"
#include "lifecycle/observer.hpp"

namespace agentbox {

/// Puts the gate's petitions to the approver, one at a time, while the sandbox runs on.
class HostQuestions {
public:
    HostQuestions(gate::Gate& gate, Approver approver) : gate_(gate), approver_(std::move(approver)) {}

    void add(gate::Petition petition) { queue_.push_back(std::move(petition)); }
    void watch(Poller& poller, Controls& controls);
    /// Takes back all that is open.
    void withdraw();
    void report(Result& result);

private:
    void begin(Controls& controls);
    void settle(Asking::Outcome outcome);
    void stop_asking();

    gate::Gate& gate_;
    Approver approver_;
    std::deque<gate::Petition> queue_;  ///< the first is being asked
    std::unique_ptr<Asking> asking_;
    Controls* holder_ = nullptr;  ///< set while the sandbox's streams are held
    std::vector<Approval> answered_;
};

}  // namespace agentbox
