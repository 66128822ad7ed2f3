#include "findings/findings.hpp"

#include "core/base/error.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox {

void Findings::see(const gate::Event& event) {
    const std::optional<Endpoint>& target = event.target;
    if (target && event.kind == gate::Event::Kind::first_bytes)
        return mining_.see_first_bytes(*target, event.text);
    smuggling_.see_name(event.text);
    if (!target) return;
    mining_.see_target(target->host, target->port);
    scan_.see_target(Clock::now(), target->host, target->port, event.is_denied);
}

void Findings::judge() {
    const auto note = [this](std::string_view kind, const audit::Suspicion& suspicion) {
        if (suspicion && found_.emplace(kind, *suspicion).second) must_end_run_ |= policy_.findings.end_run;
        return suspicion.has_value();
    };
    const Consumption& used = controls_->consumption();
    mining_.see_cpu(Clock::now(), used.cpu_time);
    // The monitor's peaks never fall, so this one is found once in a sandbox's life.
    if (!has_seen_storm_)
        has_seen_storm_ = note(
            "fork_storm", audit::judge_forks(used.peak_processes, used.reached_pids, policy_.limits.pids));
    note("mining", mining_.suspicion());
    note("scan", scan_.suspicion());
    note("dns_data", smuggling_.suspicion());
}

void Findings::watch(Poller& poller) {
    judge();
    if (std::exchange(must_end_run_, false))
        poller.at(Clock::now(), [this] { controls_->end_run(Reason::finding); });
}

void Findings::report(Result& result) {
    judge();
    if (found_.empty()) return;
    for (const auto& [kind, detail] : std::exchange(found_, {})) {
        if (any_of(result.findings.entries,
                   [&kind = kind](const Finding& each) { return each.kind == kind; }))
            continue;
        result.findings.add({std::string(kind), detail});
        notice(fmt::format("finding {}: {}{}", kind, detail,
                           policy_.findings.end_run ? "; findings.end_run ends the run" : ""));
    }
    mining_ = audit::MiningDetector(policy_.limits.cpus);
    scan_ = {};
    smuggling_ = {};
    // Also where the command was quicker than we were, so that --apply does not take its changes.
    if (!policy_.findings.end_run || (result.reason != Reason::exited && result.reason != Reason::signaled))
        return;
    result.reason = Reason::finding;
    result.exit_code = exit_code::killed;
}

}  // namespace agentbox
