#include "quarantine/observer.hpp"

#include <future>

#include "core/base/error.hpp"
#include "git/keys.hpp"
#include "plan/git.hpp"
#include "plan/host_executed.hpp"
#include "plan/survey.hpp"
#include "quarantine/folder_watch.hpp"
#include "quarantine/quarantine.hpp"
#include "sys/notice.hpp"
#include "sys/processes.hpp"
#include "sys/text.hpp"
#include "workspace/compare.hpp"

namespace agentbox {
namespace {

using namespace std::chrono_literals;
using quarantine::Quarantine;
using quarantine::time_to_settle;
using quarantine::time_to_settle_in_tree;

constexpr auto shortest_interval = 500ms;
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

/// Whether a write to it is neither under review, nor among the changes of a `cow` or `copy` workspace.
bool is_stray(const Plan& plan, const quarantine::MaskFile& mask) {
    const Path& path = mask.host_path();
    const auto& repository = plan.workspace.repository;
    return repository && (repository->top.contains(path) || repository->common.contains(path)) &&
           !plan.workspace.host_path.contains(path) &&
           !any_of(plan.writable, [&](const Path& top) { return top.contains(path); });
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
        stray_masks_.clear();
        const bool has_writes =
            any_of(plan.writable, [&](const Path& top) { return !contains(plan.own_folders, top); });
        if (!has_writes &&
            !any_of(quarantine::MaskFile::all_in(plan), std::bind_front(is_stray, std::cref(plan))))
            return;
        // A review on its own thread can outlast the supervisor's plan and descriptors, after an error.
        plan_ = plan;
        for (const quarantine::MaskFile& mask : quarantine::MaskFile::all_in(plan_)) {
            if (is_stray(plan_, mask)) stray_masks_.push_back(mask);
        }
        if (!has_writes) return;
        quarantine_.emplace(policy_, host_, plan_);
        began_ = coarse_now();
    }

    void attach(Handles& handles, Controls& controls) override {
        controls_ = &controls;
        if ((!quarantine_ && stray_masks_.empty()) || !handles.scratch) return;
        scratch_ = Fd(check(fcntl(handles.scratch.get(), F_DUPFD_CLOEXEC, 0), "open the scratch space"));
        if (quarantine_) quarantine_->attach(scratch_.get());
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
        next_review_ = Clock::now() + time_to_settle_in_tree;
    }

    /// The command decides how much there is to search, so that must not keep us from its limits.
    void watch(Poller& poller) override {
        // At rest, what appears is the user's own.
        if (!quarantine_ || is_at_rest_) {
            folder_watch_.reset();
            return dismiss_watchdog();
        }
        if (folder_watch_)
            folder_watch_->watch(poller, std::bind_front(&QuarantineObserver::on_change, this));
        poller.at(next_review_, [this] {
            if (!running_.valid()) {
                if (!folder_watch_ && commands_ > 0) folder_watch_.emplace(*host_.files, folders_to_watch());
                has_news_ = false;
                was_empty_ = commands_ == 0 && !has_processes();
                const FileTime settled =
                    was_empty_ ? FileTime::max() : std::chrono::system_clock::now() - time_to_settle;
                review_began_ = Clock::now();
                running_ = std::async(std::launch::async, [this, settled] {
                    return quarantine_->review(settled, context_.init);
                });
            }
            next_review_ = Clock::now() + time_to_leave;
            if (running_.wait_for(0s) != std::future_status::ready) return;
            const Quarantine::Outcome outcome = running_.get();
            deliver(outcome, std::nullopt);
            is_at_rest_ = was_empty_;
            const auto spent = Clock::now() - review_began_;
            budget_.spend(spent);
            next_review_ = Clock::now() + std::max<Clock::duration>(shortest_interval, 30 * spent);
            if (has_news_ || outcome.has_waiting_files) review_soon();
        });
    }

    void report(Result& result) override {
        hold_stray_writes(result);
        if (!quarantine_) return;
        commands_ -= std::min<size_t>(commands_, 1);
        const bool is_empty = commands_ == 0 && !has_processes();
        if (!is_at_rest_) review_now(result.id, FileTime::max());
        is_at_rest_ = is_empty;
        next_review_ = Clock::now() + time_to_leave;
        mention_unsigned_commits();
        add_findings(result);
    }

    void finish(Result& result) override {
        hold_stray_writes(result);
        if (!quarantine_) return;
        if (!is_at_rest_) report(result);
        add_findings(result);
        quarantine_->finish();
        if (watchdog_) watchdog_->dismiss();
    }

private:
    std::vector<Path> folders_to_watch() const {
        std::vector<Path> folders;
        if (const auto& repository = plan_.workspace.repository) folders.push_back(repository->git_folder);
        for (const Path& top : plan_.writable) {
            if (contains(plan_.own_folders, top) || top.name() == ".git") continue;
            try {
                const Depth depth = top.contains(host_.home) ? Depth::top_only : Depth::whole_tree;
                std::ranges::move(survey(host_, *host_.files, top, depth).folders,
                                  std::back_inserter(folders));
            } catch (const Error&) {
                folders.push_back(top);  // the review reports what it cannot search
            }
        }
        return folders;
    }

    void on_change(const std::vector<Path>& changed) {
        const auto matters = [&](const Path& path) {
            return any_of(plan_.writable, [&](const Path& top) {
                return top.contains(path) && is_host_executed(path.below(top.parent()));
            });
        };
        if (!any_of(changed, matters)) return;
        has_news_ = true;
        review_soon();
    }

    void hold_stray_writes(Result& result) {
        if (stray_masks_.empty() || !scratch_) return;
        const Tree scratch(scratch_.get(), Tree::Modes::override);
        const bool keeps = policy_.changes.on_exit != OnExit::discard || policy_.is_named ||
                           plan_.workspace.mode == WorkspaceMode::read_write;
        Quarantine::Outcome outcome;
        for (quarantine::MaskFile& mask : stray_masks_) {
            auto version = mask.take_write(scratch);
            if (version && keeps) outcome.held.add(mask.host_path(), {std::move(*version), Concern::masked});
            if (version && !keeps)
                notice(fmt::format("discarded the write to the masked {}",
                                   name_in_workspace(mask.host_path(), plan_)));
        }
        deliver(outcome, std::nullopt);
        add_findings(result);
    }

    /// In an order that does not depend on which review found them.
    void add_findings(Result& result) {
        std::ranges::stable_sort(findings_.entries, {}, &Finding::detail);
        for (Finding& finding : std::exchange(findings_, {}).entries) result.findings.add(std::move(finding));
    }

    void review_soon() {
        next_review_ =
            std::min(next_review_, std::max(Clock::now() + time_to_settle_in_tree, budget_.earliest()));
    }

    /// It knows the files as they are now, so no review may be running.
    void start_watchdog() {
        dismiss_watchdog();
        watchdog_.emplace(context_, [this](const std::vector<Fd>& handed) {
            controls_ = nullptr;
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
        for (const Path& path : outcome.uncovered) {
            if (controls_ != nullptr && controls_->was_removed(path)) continue;
            tell_once("uncovered", path,
                      "the host replaced {} during the run, which left it open to the command for a moment");
        }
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
        if (policy_.ssh.sign) return;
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
                "--amend -S` or `git rebase -S`, or add --sign next time");
    }

    const Policy& policy_;
    const Host& host_;
    const Watchdog::Context& context_;
    std::optional<Watchdog> watchdog_;  ///< there while the sandbox may have processes
    Controls* controls_ = nullptr;
    Plan plan_;
    Fd scratch_;
    std::optional<Quarantine> quarantine_;
    std::vector<quarantine::MaskFile> stray_masks_;
    FileTime began_;
    size_t commands_ = 0;  ///< begun and not yet reported
    bool has_run_ = false;
    bool is_at_rest_ = true;  ///< no process has run since the last review
    bool was_empty_ = false;  ///< when the running review began
    bool has_news_ = false;   ///< since then
    std::optional<FolderWatch> folder_watch_;
    SearchBudget budget_;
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
