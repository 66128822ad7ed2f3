#include "quarantine/observer.hpp"

#include <future>

#include "core/base/error.hpp"
#include "git/keys.hpp"
#include "plan/git.hpp"
#include "quarantine/quarantine.hpp"
#include "sys/notice.hpp"
#include "sys/processes.hpp"
#include "sys/text.hpp"
#include "workspace/compare.hpp"

namespace agentbox {
namespace {

using namespace std::chrono_literals;
using quarantine::Quarantine;

constexpr auto shortest_interval = 500ms;
constexpr auto time_to_settle = 500ms;
constexpr auto time_to_leave = 5ms;

/// Init is our child. Below it, a sandbox at rest has at most a reaper that waits for a command. That one is
/// still in init's group, which no command can join.
bool has_processes() {
    for (const pid_t child : children_of_thread(getpid(), getpid())) {
        for (const pid_t below : children_of_thread(child, child)) {
            const auto stat = stat_of(below);
            if (!stat || stat->group != child || read_process_file(below, "comm") != "agentbox-reaper\n")
                return true;
        }
    }
    return false;
}

class QuarantineObserver final : public Observer {
public:
    QuarantineObserver(const Policy& policy, const Host& host, const Watchdog::Context& context)
        : policy_(policy), host_(host), context_(context) {}

    void prepare(const Plan& plan) override {
        dismiss_watchdog();
        quarantine_.reset();
        commands_ = 0;
        has_run_ = false;
        if (!any_of(plan.writable, [&](const Path& top) { return !contains(plan.own_folders, top); })) return;
        // A review on its own thread can outlast the supervisor's plan and descriptors, after an error.
        plan_ = plan;
        quarantine_.emplace(policy_, host_, plan_);
        began_ = coarse_now();
    }

    void attach(Handles& handles, Controls& /*controls*/) override {
        if (!quarantine_ || !handles.scratch) return;
        scratch_ = Fd(check(fcntl(handles.scratch.get(), F_DUPFD_CLOEXEC, 0), "open the scratch space"));
        quarantine_->attach(scratch_.get());
        if (watchdog_) watchdog_->hand(scratch_.get());
    }

    void begin(const protocol::Spawn& /*command*/) override {
        if (!quarantine_) return;
        if (has_run_ && is_at_rest_) quarantine_->start_anew();
        if (has_run_ && !is_at_rest_)
            review_now(std::nullopt, std::chrono::system_clock::now() - time_to_settle);
        if (is_at_rest_ || !watchdog_) start_watchdog();
        has_run_ = true;
        ++commands_;
        is_at_rest_ = false;
        began_ = coarse_now();
        next_review_ = Clock::now() + shortest_interval;
    }

    /// The command decides how much there is to search, so that must not keep us from its limits.
    void watch(Poller& poller) override {
        // At rest, what appears is the user's own.
        if (!quarantine_ || is_at_rest_) return dismiss_watchdog();
        poller.at(next_review_, [this] {
            if (!running_.valid()) {
                was_empty_ = commands_ == 0 && !has_processes();
                const FileTime settled =
                    was_empty_ ? FileTime::max() : std::chrono::system_clock::now() - time_to_settle;
                review_began_ = Clock::now();
                running_ =
                    std::async(std::launch::async, [this, settled] { return quarantine_->review(settled); });
            }
            next_review_ = Clock::now() + time_to_leave;
            if (running_.wait_for(0s) != std::future_status::ready) return;
            deliver(running_.get(), std::nullopt);
            is_at_rest_ = was_empty_;
            next_review_ = Clock::now() +
                           std::max<Clock::duration>(shortest_interval, 30 * (Clock::now() - review_began_));
        });
    }

    void report(Result& result) override {
        if (!quarantine_) return;
        commands_ -= std::min<size_t>(commands_, 1);
        const bool is_empty = commands_ == 0 && !has_processes();
        if (!is_at_rest_) review_now(result.id, FileTime::max());
        is_at_rest_ = is_empty;
        next_review_ = Clock::now() + time_to_leave;
        mention_unsigned_commits();
        for (Finding& finding : std::exchange(findings_, {}).entries) result.findings.add(std::move(finding));
    }

    void finish(Result& result) override {
        if (!quarantine_) return;
        if (!is_at_rest_) report(result);
        for (Finding& finding : std::exchange(findings_, {}).entries) result.findings.add(std::move(finding));
        quarantine_->finish();
        if (watchdog_) watchdog_->dismiss();
    }

private:
    /// It knows the files as they are now, so no review may be running.
    void start_watchdog() {
        dismiss_watchdog();
        watchdog_.emplace(context_, [this](const std::vector<Fd>& handed) {
            if (!handed.empty()) quarantine_->attach(handed.front().get());
            review_now(std::nullopt, FileTime::max());
            quarantine_->finish();
        });
    }

    void dismiss_watchdog() {
        if (watchdog_) watchdog_->dismiss();
        watchdog_.reset();
    }

    void review_now(const std::optional<std::string>& id, FileTime settled) {
        if (running_.valid()) deliver(running_.get(), std::nullopt);
        if (quarantine_) deliver(quarantine_->review(settled), id);
    }

    void deliver(const Quarantine::Outcome& outcome, const std::optional<std::string>& id) {
        for (const std::string& error : outcome.errors) notice(error);
        for (const Path& path : outcome.unsearched)
            tell_once("unsearched", path,
                      "{} could not be searched for files that the host would execute; review it");
        for (const Path& path : outcome.uncovered)
            tell_once("uncovered", path,
                      "the host replaced {} during the run, which left it open to the command for a moment");
        if (outcome.held.writes().empty()) return;

        for (const auto& [path, write] : outcome.held.writes())
            findings_.add({std::string(name_of(write.concern)), name_in_workspace(path, plan_)});
        // In any other mode, the run's id is for the workspace's own changes.
        const bool takes_id =
            id && plan_.workspace.mode == WorkspaceMode::read_write && used_ids_.insert(*id).second;
        try {
            const std::string kept_as = takes_id ? *id : random_name(plan_.id.size());
            for (const std::string& line :
                 outcome.held.keep(kept_as, plan_.workspace.host_path, host_, policy_.changes))
                notice(line);
        } catch (const Error& error) {
            notice(fmt::format("cannot keep the files that were held back: {}", error.what()));
            for (const std::string& line : outcome.held.set_aside()) notice(line);
        }
    }

    void tell_once(const std::string& kind, const Path& path,
                   fmt::format_string<const std::string&> message) {
        constexpr size_t most_notices = 10;
        if (!told_.insert(path).second) return;
        const std::string name = name_in_workspace(path, plan_);
        findings_.add({kind, name});
        if (told_.size() <= most_notices) notice(fmt::format(message, name));
    }

    void mention_unsigned_commits() {
        const std::optional<Repository>& repository = plan_.workspace.repository;
        if (!repository || host_.files->info(repository->git_folder / "COMMIT_EDITMSG").changed <= began_)
            return;
        began_ = std::chrono::system_clock::now();
        std::vector<Path> files = global_git_configs(host_);
        files.push_back(repository->common / "config");
        if (any_of(files, [&](const Path& file) {
                return any_of(read_git_config(host_, file).settings, git::asks_for_signing);
            }))
            notice(
                "your signing key stays outside, so the new commits are unsigned; sign them with `git commit "
                "--amend -S` or `git rebase -S`");
    }

    const Policy& policy_;
    const Host& host_;
    const Watchdog::Context& context_;
    std::optional<Watchdog> watchdog_;  ///< there while the sandbox may have processes
    Plan plan_;
    Fd scratch_;
    std::optional<Quarantine> quarantine_;
    FileTime began_;
    size_t commands_ = 0;  ///< begun and not yet reported
    bool has_run_ = false;
    bool is_at_rest_ = true;  ///< no process has run since the last review
    bool was_empty_ = false;  ///< when the running review began
    Clock::time_point next_review_;
    Clock::time_point review_began_;
    CappedList<Finding> findings_;
    std::set<Path> told_;
    std::set<std::string> used_ids_;
    std::future<Quarantine::Outcome> running_;  ///< last, since its thread uses the rest
};

}  // namespace

std::unique_ptr<Observer> make_quarantine_observer(const Policy& policy, const Host& host,
                                                   const Watchdog::Context& context) {
    return std::make_unique<QuarantineObserver>(policy, host, context);
}

}  // namespace agentbox
