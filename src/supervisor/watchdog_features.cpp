#include "supervisor/watchdog_features.hpp"

#include <csignal>

#include "sys/error.hpp"
#include "sys/text.hpp"
#include "workspace/store.hpp"

namespace agentbox {
namespace {

using namespace std::chrono_literals;

/// With this verdict nothing is applied.
Result result_of_killed(const std::string& id) {
    return {.id = id, .reason = Reason::signaled, .exit_code = exit_code::killed, .signal = SIGKILL};
}

class RevocationWatchdog final : public Feature {
public:
    RevocationWatchdog(std::vector<Feature*> features, const Watchdog::Context& context)
        : features_(std::move(features)), context_(context) {}
    RevocationWatchdog(const RevocationWatchdog&) = delete;
    /// While this process lives, the gate revokes them on every path.
    ~RevocationWatchdog() override { dismiss(); }

    /// The secrets are fetched once, and the gate has no thread yet.
    void prepare(const Plan& plan) override {
        if (watchdog_) return;
        // Only the gate could use a secret, and that ends with us, so there is no init to wait for.
        watchdog_.emplace(Watchdog::Context{.notices = context_.notices}, [&](const std::vector<Fd>&) {
            Result result = result_of_killed(plan.id);
            for (Feature* feature : features_) feature->finish(result);
        });
    }

    void finish(Result& /*result*/) override { dismiss(); }

private:
    void dismiss() {
        if (watchdog_) watchdog_->dismiss();
        watchdog_.reset();
    }

    std::vector<Feature*> features_;
    const Watchdog::Context& context_;
    std::optional<Watchdog> watchdog_;
};

class ChangesWatchdog final : public Feature {
public:
    ChangesWatchdog(const Policy& policy, const Host& host, Feature& changes,
                    const Watchdog::Context& context)
        : policy_(policy), host_(host), changes_(changes), context_(context) {}

    void prepare(const Plan& plan) override {
        id_ = plan.id;
        revise(policy_.changes);
    }

    void revise(const ChangesPolicy& wanted) override { keeps_ = wanted.on_exit != OnExit::discard; }

    void attach(Handles& /*handles*/, Controls& /*controls*/) override {
        if (keeps_) renew();
    }

    void serve(Fd& connection) override {
        if (watchdog_) visits_.emplace_back(connection.get(), inode_of(connection.get()));
    }

    void begin(const std::vector<std::string>& /*command*/, const std::vector<std::string>& /*environment*/,
               const std::string& /*folder*/) override {
        ++commands_;
        plan_renewal(interval_when_busy);
    }

    void report(Result& /*result*/) override {
        commands_ -= std::min<size_t>(commands_, 1);
        plan_renewal(delay_after_news);
    }

    /// The thread that serves a connection has ended by the time that it is closed.
    void watch(Wakeups& wakeups) override {
        const auto is_over = [](const auto& visit) { return inode_of(visit.first) != visit.second; };
        if (std::erase_if(visits_, is_over) > 0) plan_renewal(0ms);
        if (!watchdog_ || !keeps_ || !renew_at_ || !visits_.empty()) return;
        wakeups.at(*renew_at_, [this] {
            if (!visits_.empty()) return;
            renew_at_.reset();
            if (commands_ > 0) plan_renewal(interval_when_busy);
            try {
                renew();
            } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the old one still keeps every change
            }
        });
    }

    void finish(Result& /*result*/) override { replace_with(nullptr); }

private:
    static constexpr auto interval_when_busy = 2s;
    static constexpr auto delay_after_news = 200ms;  // off the path of the next command, mostly

    /// Any copy finds all of the sandbox's files. But an old one does not know which of the host's versions
    /// the commands began from, or what has been applied, and would see conflicts there.
    void plan_renewal(Clock::duration delay) {
        renew_at_ = std::min(renew_at_.value_or(Clock::time_point::max()), Clock::now() + delay);
    }

    static ino_t inode_of(int descriptor) {
        struct stat status {};
        return fstat(descriptor, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
    }

    void renew() {
        replace_with(std::make_unique<Watchdog>(context_, [this](const std::vector<Fd>&) {
            // The supervisor may have come as far as keeping them.
            if (ChangeStore(host_.own).has_id_starting_with(id_)) return;
            Result result = result_of_killed(id_);
            changes_.finish(result);
        }));
    }

    void replace_with(std::unique_ptr<Watchdog> next) {
        if (watchdog_) watchdog_->dismiss();
        watchdog_ = std::move(next);
    }

    const Policy& policy_;
    const Host& host_;
    Feature& changes_;
    const Watchdog::Context& context_;
    std::string id_;
    bool keeps_ = false;
    size_t commands_ = 0;  ///< begun and not yet reported
    std::optional<Clock::time_point> renew_at_;
    std::vector<std::pair<int, ino_t>> visits_;  ///< the connections that `changes_` has taken
    std::unique_ptr<Watchdog> watchdog_;
};

}  // namespace

std::unique_ptr<Feature> make_revocation_watchdog(const Policy& policy, std::vector<Feature*> gate_features,
                                                  const Watchdog::Context& context) {
    const auto is_revoked = [](const Credential& each) { return !each.source.revoke.empty(); };
    if (!any_of(policy.network.credentials, is_revoked)) return nullptr;
    return std::make_unique<RevocationWatchdog>(std::move(gate_features), context);
}

std::unique_ptr<Feature> make_changes_watchdog(const Policy& policy, const Host& host, Feature& changes,
                                               const Watchdog::Context& context) {
    return std::make_unique<ChangesWatchdog>(policy, host, changes, context);
}

}  // namespace agentbox
