#include "supervisor/approver.hpp"

namespace agentbox {

Approver::Approver(const ApprovalPolicy& policy, const Host& host, std::string id,
                   std::vector<Path> untrusted)
    : policy_(policy), host_(host), id_(std::move(id)), untrusted_(std::move(untrusted)) {}

Asking::Outcome Approver::wait_for(const Question& /*question*/,
                                   const std::function<void(Wakeups&)>& /*meanwhile*/) {
    return {Answer::no, "nobody"};
}

}  // namespace agentbox
