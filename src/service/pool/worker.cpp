#include "service/pool/worker.hpp"

#include <sys/resource.h>
#include <sys/socket.h>

#include <thread>

#include "backends/backends.hpp"
#include "service/command/remote_command.hpp"
#include "service/control/detach.hpp"
#include "service/pool/client_terms.hpp"
#include "service/pool/freshness.hpp"
#include "stdio/signals.hpp"
#include "supervisor/interactive.hpp"
#include "supervisor/publish_hint.hpp"
#include "supervisor/run.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox::service {
namespace {

using namespace std::chrono_literals;

class PoolWorker final : public Workload {
public:
    PoolWorker(control::Link& pool, Policy policy, Host host)
        : pool_(pool), policy_(std::move(policy)), host_(std::move(host)), audit_(policy_, host_) {}

    void live(Warmth warmth) {
        try {
            if (warmth == Warmth::cold) {
                if (!meet_client(wait_for_take())) return;
                is_early_ = false;
                adopt_request();
            }
            launch(policy_, host_, audit_, label_, *this, result_);
        } catch (const std::exception& error) {
            if (has_answered_) return;
            // A client may have been sent our way before the pool hears of this.
            if (!command_) pool_.send(control::Refused{error.what()});
            if (!command_ && !meet_client(wait_for_take())) return;
            command_->refuse(error);
            answer();
        }
    }

private:
    bool is_early() const override { return is_early_; }

    void preview(const Plan& plan) override {
        // Building would make them, which would then look like a change.
        for (const Path& folder : plan.own_folders) make_private_directories(folder);
        freshness_.emplace(plan);
    }

    void run(Supervisor& supervisor) override {
        supervisor_ = &supervisor;
        turn_until([&] { return supervisor.is_ready() && (command_ || take_); });
        if (supervisor.is_ending() || supervisor.is_over()) {
            supervisor.conclude();
            fail("the pool's sandbox ended before the command started");
        }
        if (!command_ && !meet_client(std::move(take_))) return;
        require_pools_workspace(command_->request(), supervisor.plan().workspace, host_);
        const Plan& plan = is_early_ ? replan_for_client() : supervisor.plan();
        Result& result = command_->result();
        result = result_;
        result.is_reported = command_->request().is_reported;
        result.degraded = plan.degraded;

        Terms terms{plan.limits.wanted, plan.environment, plan.start_folder};
        if (is_interactive_shell(command_->request().spawn)) {
            terms.limits = limits_for_shell(terms.limits, policy_);
            keep_shells_changes(supervisor, policy_);
        }
        const auto meanwhile = [&](Poller& poller) {
            if (!supervisor.is_over()) watch(poller);
        };
        if (!command_->start(supervisor, protocol::sole_job, terms, meanwhile)) return answer();
        try {
            supervisor.wake();  // as under `run`, the command starts meanwhile
            see_through(supervisor, result);
        } catch (const std::exception& error) {
            if (!supervisor.abandon()) throw;
            notice(set_abandoned(result, error));
        }
        answer();
    }

    void see_through(Supervisor& supervisor, Result& result) {
        turn_until([] { return false; });
        supervisor.conclude();
        command_->note_sandbox_ended();
        supervisor.record_usage(result);
        wait_for_delivery();
        command_->judge(supervisor.ending());
        supervisor.finish(result);
    }

    void hear(Channel::Received received) override {
        if (command_ && command_->has_started() && job_of(received.message) == protocol::sole_job)
            command_->hear(std::move(received));
    }

    void hear_of_ready() override {
        if (!is_early_ || take_) return;
        const Plan& plan = supervisor_->plan();
        for (const std::string& line : plan.notices) pool_.send(control::Notice{line});
        pool_.send(control::Described{{.workspace = plan.workspace.host_path.str(),
                                       .workspace_mode = std::string(name_of(plan.workspace.mode))}});
        next_check_ = Clock::now() + shortest_rest;
    }

    void turn_until(const std::function<bool()>& is_done) {
        for (Poller poller; !supervisor_->is_over() && !is_done(); poller.wait()) watch(poller);
    }

    void watch(Poller& poller) {
        supervisor_->watch(poller);
        if (command_) command_->watch(poller);
        if (command_) publish_hint_.watch(poller, *supervisor_);
        if (command_ && command_->is_abandoned() && !command_->has_started()) end();
        watch_for_dismissal(poller);
        if (next_check_ && !take_ && !command_) poller.at(*next_check_, [this] { check_while_idle(); });
        if (supervisor_->is_over()) poller.at(Clock::now(), [] {});
    }

    void watch_for_dismissal(Poller& poller) {
        if (is_dismissed_) return;
        poller.on_readable(pool_.descriptor(), [this] {
            if (auto received = pool_.receive()) take_ = std::move(received);
            if (pool_.has_ended()) end();
        });
        poller.on_readable(signals_.descriptor(), [this] {
            if (ends_a_process(signals_.next().value_or(0))) end();
        });
    }

    std::optional<control::Link::Received> wait_for_take() {
        return take_ ? std::move(take_) : pool_.wait_and_receive();
    }

    void end() {
        if (!std::exchange(is_dismissed_, true) && command_ && command_->has_started() &&
            !supervisor_->is_ending())
            notice("the pool was stopped");
        supervisor_->end({.aborted_by = SIGKILL});
    }

    Plan plan_now() const {
        return make_plan(policy_, host_, result_.id, supervisor_->services().additions());
    }

    /// So that a stale sandbox is usually replaced before anybody wants it.
    void check_while_idle() {
        if (take_) return;
        const auto start = Clock::now();
        auto cause = freshness_->check_mounts(plan_now());
        if (!cause) cause = freshness_->check_copies();
        next_check_ = Clock::now() + std::max<Clock::duration>(shortest_rest, 200 * (Clock::now() - start));
        if (!cause) return;
        pool_.send(control::Stale{*cause});
        next_check_.reset();
    }

    /// False if nobody came, or the client left again.
    bool meet_client(std::optional<control::Link::Received> take) {
        if (!take || take->descriptors.size() != 2) return false;
        control::Link client(std::move(take->descriptors[1]));
        auto request = client.wait_and_receive();
        auto* exec = request ? std::get_if<control::Exec>(&request->message) : nullptr;
        if (exec == nullptr) return false;
        dup2(take->descriptors[0].get(), STDERR_FILENO);
        label_ = exec->spawn.arguments;
        result_.profile = policy_.name;
        result_.isolation = name_of(policy_.isolation);
        command_.emplace(std::move(client), std::move(*exec), std::move(request->descriptors), result_);
        command_->introduce_to(audit_);
        return true;
    }

    /// Returns whether it lowers a limit that a standing sandbox was built with.
    bool adopt_request() {
        const control::Exec& request = command_->request();
        if (!request.settings.empty()) audit_.note_changed_policy();
        host_.environment = request.callers_variables;
        host_.current_folder = request.callers_folder;
        return adopt_clients_terms(request, policy_);
    }

    /// The plan that `run` would make now. If the sandbox that stands is not that one, we start over.
    const Plan& replan_for_client() {
        const bool has_lower_limits = adopt_request();
        is_early_ = false;
        const Plan& plan = clients_plan_.emplace(plan_now());
        auto cause = freshness_->check_mounts(plan);
        if (has_lower_limits) cause = "a run wanted a lower limit";
        if (!cause) {
            for (Observer* observer : supervisor_->services().observers()) observer->prepare(plan);
            cause = freshness_->check_copies();  // last, so that the baseline for changes is the copy's
        }
        for (const std::string& line : supervisor_->plan().notices) notice(line);
        if (!cause) return plan;
        pool_.send(control::Stale{*cause});
        throw StartOver();
    }

    void wait_for_delivery() {
        std::optional<Clock::time_point> last_moment;
        for (Poller poller; !command_->awaits_verdict(); poller.wait()) {
            if (is_dismissed_ && !last_moment) last_moment = Clock::now() + 1s;
            if (last_moment && Clock::now() >= *last_moment) return;
            if (last_moment) poller.at(*last_moment, [] {});
            command_->watch(poller);
            watch_for_dismissal(poller);
        }
    }

    void answer() {
        has_answered_ = true;
        audit_.record_end(label_, command_->result());
        silence(STDERR_FILENO);  // or the client's reader would wait for us
        ClosingLinks closing_links;
        closing_links.add(std::move(*command_).answer());
        closing_links.finish();
        // Nobody waits for the rest.
        std::this_thread::sleep_for(time_for_client_to_exit);
        setpriority(PRIO_PROCESS, 0, PRIO_MAX);
        shutdown(pool_.descriptor(), SHUT_RDWR);
    }

    static constexpr auto time_for_client_to_exit = 500us;
    static constexpr auto shortest_rest = 1s;

    const SignalInbox signals_;
    control::Link& pool_;
    Policy policy_;
    Host host_;
    AuditTrail audit_;
    Result result_ = new_result();
    std::vector<std::string> label_;
    Supervisor* supervisor_ = nullptr;
    PublishHint publish_hint_{policy_};

    std::optional<Freshness> freshness_;
    std::optional<Clock::time_point> next_check_;
    std::optional<control::Link::Received> take_;
    std::optional<RemoteCommand> command_;
    std::optional<Plan> clients_plan_;
    bool is_early_ = true;
    bool is_dismissed_ = false;
    bool has_answered_ = false;
};

}  // namespace

void run_pool_worker(control::Link& pool, Policy policy, Host host, Warmth warmth) {
    PoolWorker(pool, std::move(policy), std::move(host)).live(warmth);
}

}  // namespace agentbox::service
