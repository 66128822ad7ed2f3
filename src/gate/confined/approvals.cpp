#include "gate/confined/approvals.hpp"

namespace agentbox::gate {

bool Approvals::would_ask_about(const Endpoint& target) const {
    if (is_closed_ || !judge_.may_ask_about(target) || refused_.contains(target.str())) return false;
    return waiting_.contains(target.str()) || asked_ < most_approval_requests;
}

Task<> Approvals::ask_if_denied(Session& session, Endpoint target) {
    const Objection refusal = session.judge().judge_connection(target);
    supervisor_.see({Event::Kind::connection, target, refusal.has_value(), target.host.str()});
    supervisor_.cancel_deferred(target.host.str());
    if (!refusal) co_return;
    // A connection with a judge of its own has not heard of later answers.
    if (!judge_.judge_connection(target)) co_return session.approve(target);
    if (!would_ask_about(target)) {
        if (judge_.may_ask_about(target) && asked_ == most_approval_requests)
            supervisor_.warn(
                fmt::format("{} hosts were asked about; no more will be", most_approval_requests));
        co_return;
    }

    std::shared_ptr<Waiting>& open = waiting_[target.str()];
    if (!open) {
        open = std::make_shared<Waiting>(session.loop);
        ++asked_;
        supervisor_.send(ApprovalRequest{target});
    }
    const std::shared_ptr<Waiting> waiting = open;
    while (!waiting->decision) co_await waiting->answered.wait_until();
    if (waiting->decision == Decision::once || waiting->decision == Decision::run) session.approve(target);
}

void Approvals::answer(const Endpoint& target, Decision decision) {
    const auto open = waiting_.extract(target.str());
    if (!open) return;
    if (decision == Decision::run) judge_.approve(target);
    if (decision == Decision::no) refused_.insert(target.str());
    open.mapped()->decision = decision;
    open.mapped()->answered.wake_all();
}

void Approvals::close() {
    is_closed_ = true;
    for (const auto& [target, waiting] : std::exchange(waiting_, {})) {
        waiting->decision = Decision::withdrawn;
        waiting->answered.wake_all();
    }
}

}  // namespace agentbox::gate
