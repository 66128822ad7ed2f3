#include "gate/doorman.hpp"

namespace agentbox::gate {

bool Doorman::would_ask_about(const Endpoint& target) const {
    if (is_closed_ || !setup_.judge.may_ask_about(target) || refused_.contains(target.str())) return false;
    return waiting_.contains(target.str()) || setup_.activity.takes_petitions();
}

Task<> Doorman::meet(Session& session, Endpoint target) {
    const Objection refusal = session.judge().judge_connection(target);
    setup_.activity.see({Sighting::Kind::connection, target, refusal.has_value(), target.host.str()});
    setup_.denials.cancel_deferred(target.host.str());
    if (!refusal) co_return;
    // A connection with a judge of its own has not heard of later answers.
    if (!setup_.judge.judge_connection(target)) co_return session.approve(target);
    if (!would_ask_about(target)) {
        if (setup_.judge.may_ask_about(target) && !setup_.activity.takes_petitions())
            setup_.denials.warn(
                fmt::format("{} hosts were asked about; no more will be", Activity::most_petitions));
        co_return;
    }

    std::shared_ptr<Waiting>& open = waiting_[target.str()];
    if (!open) {
        open = std::make_shared<Waiting>(session.loop);
        Petition petition{target, *refusal};
        if (setup_.judge.has_credential(target)) petition.refusal.reason += "; a secret could be used there";
        setup_.activity.submit(std::move(petition));
    }
    const std::shared_ptr<Waiting> waiting = open;
    while (!waiting->consent) co_await waiting->answered.wait_until();
    if (waiting->consent == Consent::once || waiting->consent == Consent::run) session.approve(target);
}

void Doorman::answer(const Endpoint& target, Consent consent) {
    const auto open = waiting_.extract(target.str());
    if (!open) return;
    if (consent == Consent::run) setup_.judge.approve(target);
    if (consent == Consent::no) refused_.insert(target.str());
    open.mapped()->consent = consent;
    open.mapped()->answered.wake_all();
}

void Doorman::close() {
    is_closed_ = true;
    for (const auto& [target, waiting] : std::exchange(waiting_, {})) {
        waiting->consent = Consent::withdrawn;
        waiting->answered.wake_all();
    }
}

}  // namespace agentbox::gate
