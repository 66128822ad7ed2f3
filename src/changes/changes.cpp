
#include "changes/changes.hpp"

#include "sys/notice.hpp"
#include "sys/text.hpp"
#include "workspace/live.hpp"
#include "workspace/store.hpp"

namespace agentbox {
namespace {

using namespace std::chrono_literals;

constexpr auto pause_between_looks = 200ms;
constexpr auto pause_between_listings = 50ms;

/// Why a run that exited with 0 may have left its files half written.
std::optional<std::string> doubt_about(const Result& result) {
    if (result.was_cancelled) return "the run was cancelled";
    if (result.limits_reached.empty()) return std::nullopt;
    return fmt::format("the run reached its {} limit", fmt::join(result.limits_reached, " and "));
}

}  // namespace

ChangeTracker::ChangeTracker(const Policy& policy, const Host& host, const std::vector<std::string>& command,
                             const Watchdog::Context& watchdogs)
    : policy_(policy),
      host_(host),
      command_(command),
      watchdog_(host, watchdogs, [this](Result& result) { deliver(result); }) {}

void ChangeTracker::prepare(const Plan& plan) {
    plan_ = &plan;
    baseline_.reset();
    adopt(policy_.changes, plan_exports(policy_.changes));
    if (keeps_) {
        // Better to refuse now than to lose the command's work.
        const ChangeStore store(host_.own);
        store.require_room(wanted_);
        if (const std::optional<std::string> line = store.reminder()) notice(*line);
        store.announce(describe_run(plan.id, plan, policy_, host_));
    }
    if (plan.abilities.has_namespaces && (has_project() || plan.workspace.mode == WorkspaceMode::empty))
        baseline_.emplace(plan, keeps_);
}

std::map<Path, FileTime> ChangeTracker::take_merged() {
    return baseline_ ? baseline_->take_merged() : std::map<Path, FileTime>();
}

void ChangeTracker::revise(const ChangesPolicy& wanted) {
    std::vector<PlannedExport> exports = plan_exports(wanted);
    if (wanted.on_exit != OnExit::discard) (void)ChangeStore(host_.own);
    if (handles_ != nullptr) rehearse(limits_of_one_run(wanted, policy_), exports);
    adopt(wanted, std::move(exports));
}

void ChangeTracker::begin(const protocol::Spawn& /*command*/) {
    watchdog_.note_command_began();
    if (!saves_originals_ || !policy_.is_named) return;
    baseline_->begin_command();
    ++commands_;
    next_listing_ = Clock::now() + pause_between_listings;
    next_look_ = Clock::now() + pause_between_looks;
}

void ChangeTracker::attach(Handles& handles, Controls& controls) {
    handles_ = &handles;
    controls_ = &controls;
    if (baseline_) {
        baseline_->attach(handles.workspace_writes, handles.scratch);
        const bool needs_originals = has_project() && (keeps_ || policy_.is_named);
        // A user may have more named sandboxes than inotify instances.
        if (needs_originals) new_writes_ = baseline_->start_saving_originals(!policy_.is_named);
        saves_originals_ = needs_originals && plan_->workspace.mode == WorkspaceMode::cow;
        if (saves_originals_ && !policy_.is_named) baseline_->list_host();
        next_listing_ = Clock::now() + pause_between_listings;
    }
    const bool delivers = wanted_.on_exit == OnExit::apply || !exports_.empty();
    if (delivers && !policy_.is_named && handles.scratch) disk_gaps_.emplace(handles.scratch.get());
    watchdog_.start();
}

void ChangeTracker::report(Result& /*result*/) {
    watchdog_.note_command_ended();
    if (commands_ == 0) return;
    --commands_;
    look_at_writes();
}

void ChangeTracker::serve(Fd connection) {
    if (handles_ == nullptr) return;
    watchdog_.note_client(connection);
    if (!file_server_) start_file_server();
    file_server_->add(std::move(connection));
}

void ChangeTracker::watch(Poller& poller) {
    if (file_server_) file_server_->watch(poller);
    watchdog_.watch(poller);
    if (disk_gaps_) disk_gaps_->watch(poller);
    if (!saves_originals_ || (policy_.is_named && commands_ == 0)) return;
    if (next_listing_) {
        poller.at(*next_listing_, [this] {
            next_listing_.reset();
            if (baseline_->list_host()) next_listing_ = Clock::now() + pause_between_listings;
        });
    }
    const auto look = [this] { look_at_writes(); };
    const bool is_rested = Clock::now() >= rested_at_;
    if (is_rested) poller.on_readable(new_writes_, look);
    poller.at(is_rested || new_writes_ < 0 ? next_look_ : rested_at_, look);
}

void ChangeTracker::finish(Result& result) {
    deliver(result);
    watchdog_.dismiss();
}

void ChangeTracker::deliver(Result& result) {
    file_server_.reset();
    if (result.reason == Reason::setup_error) return;
    if (disk_gaps_) disk_gaps_->look();

    // Keeping comes first, so that an export into the workspace is not taken for an edit on the host.
    size_t kept = 0;
    try {
        if (saves_originals_ && keeps_) baseline_->save_originals();
        if (baseline_ && keeps_)
            kept = collector(wanted_).keep(fmt::to_string(fmt::join(command_, " ")), result);
        if (baseline_ && !keeps_) collector(wanted_).discard(exports_, result);
    } catch (const Error& error) {
        if (keeps_) {
            report_undelivered(result, fmt::format("no changes were kept: {}", error.what()));
        } else {
            notice(fmt::format("the list of changes is incomplete: {}", error.what()));
        }
    }
    // The exit code now also tells whether everything was kept. A part of the changes is not applied
    // unasked.
    const bool succeeded = result.reason == Reason::exited && result.exit_code == 0;
    for (const PlannedExport& planned : exports_) export_one(planned, result);
    if (kept == 0) return;
    const std::optional<std::string> doubt = succeeded ? doubt_about(result) : "the run failed";
    const bool applies = wanted_.on_exit == OnExit::apply;
    if (applies && !doubt) return apply(result);
    const std::string line = fmt::format("kept {}{}; see `agentbox changes diff {}`", count_of_changes(kept),
                                         applies ? " unapplied, as " + doubt.value_or("") : "", result.id);
    if (applies && succeeded) {
        report_undelivered(result, line);
    } else {
        notice(line);
    }
}

std::vector<PlannedExport> ChangeTracker::plan_exports(const ChangesPolicy& wanted) const {
    const WorkspaceMode mode = plan_->workspace.mode;
    if (wanted.on_exit != OnExit::discard && !has_project()) {
        fail("--keep and --apply need a cow or copy workspace, and this one is {}; {}", name_of(mode),
             mode == WorkspaceMode::empty ? "run in a project folder, or use --export"
                                          : "add --workspace-mode cow, or drop the flag");
    }
    std::vector<PlannedExport> exports;
    exports.reserve(wanted.exports.size());
    for (const Export& one : wanted.exports) exports.push_back(plan_export(one, *plan_, policy_, host_));
    return exports;
}

void ChangeTracker::adopt(const ChangesPolicy& wanted, std::vector<PlannedExport> exports) {
    exports_ = std::move(exports);
    wanted_ = limits_of_one_run(wanted, policy_);
    keeps_ = wanted.on_exit != OnExit::discard;
    watchdog_.expect(plan_->id, keeps_);
}

void ChangeTracker::rehearse(const ChangesPolicy& wanted, const std::vector<PlannedExport>& exports) const {
    std::string step;
    try {
        if (wanted.on_exit != OnExit::discard) collector(wanted).rehearse();
        for (const PlannedExport& planned : exports) {
            step = planned.written + ": ";
            const ExportOutcome outcome = run(planned, {.is_rehearsal = true});
            if (!outcome.is_whole) fail("{}", describe_holds(outcome.selection.held).front());
        }
    } catch (const Error& error) {
        fail("{}{}; the sandbox is still running", step, error.what());
    }
}

ChangesCollector ChangeTracker::collector(const ChangesPolicy& limits) const {
    return ChangesCollector({*plan_, policy_, limits, host_, *baseline_, handles_->scratch});
}

void ChangeTracker::look_at_writes() {
    const Clock::time_point start = Clock::now();
    baseline_->save_originals();
    const Clock::time_point end = Clock::now();
    rested_at_ = end + 4 * (end - start);
    next_look_ = end + std::max<Clock::duration>(pause_between_looks, 50 * (end - start));
}

void ChangeTracker::start_file_server() {
    const auto copy = [](const Fd& folder) { return Fd(fcntl(folder.get(), F_DUPFD_CLOEXEC, 0)); };
    live_ = std::make_shared<LivingWorkspace>(
        LivingWorkspace{*plan_,
                        policy_,
                        host_,
                        baseline_ ? &*baseline_ : nullptr,
                        {copy(handles_->workspace), copy(handles_->tmp), copy(handles_->home)}});
    file_server_.emplace(
        [files = live_](int client, const FileServer::Pause& pause) { files->serve(client, pause); },
        [this](bool is_wanted) { controls_->pause(is_wanted); });
}

bool ChangeTracker::has_project() const {
    return plan_->workspace.mode == WorkspaceMode::cow || plan_->workspace.mode == WorkspaceMode::copy;
}

int ChangeTracker::top_of(Area area) const {
    return (area == Area::workspace ? handles_->workspace
            : area == Area::tmp     ? handles_->tmp
                                    : handles_->home)
        .get();
}

ExportOutcome ChangeTracker::run(const PlannedExport& planned, const ExportMode& mode) const {
    // The modes of the host's own files stay as they are.
    const bool is_on_host = planned.area == Area::workspace && !baseline_;
    const Tree area(top_of(planned.area), is_on_host ? Tree::Modes::respect : Tree::Modes::override);
    return run_export(planned, area, plan_->workspace, policy_, host_, mode);
}

void ChangeTracker::export_one(const PlannedExport& planned, Result& result) const {
    try {
        const auto may_be_cut_short = [&](const Changes& changes) {
            return contains(result.limits_reached, "disk") ||
                   (disk_gaps_ && disk_gaps_->find_suspect(changes, result.usage));
        };
        const ExportOutcome outcome = run(planned, {.may_be_cut_short = may_be_cut_short});
        add_findings(result, outcome.changes, outcome.folder.str());
        for (const std::string& line : describe_holds(outcome.selection.held))
            notice(planned.written + ": " + line);
        if (!outcome.is_whole) fail("not everything was copied");
    } catch (const Error& error) {
        report_undelivered(result, fmt::format("{}: {}", planned.written, error.what()));
    }
}

void ChangeTracker::apply(Result& result) const {
    try {
        KeptRun kept = ChangeStore(host_.own).open(result.id, KeptRun::Use::write);
        if (const auto suspect =
                disk_gaps_ ? disk_gaps_->find_suspect(kept.changes(), result.usage) : std::nullopt)
            fail(
                "nothing was applied, as the disk limit may have cut {} short; raise it with --disk, or read "
                "`agentbox changes diff {}` and apply that",
                *suspect, result.id);
        const ApplyOutcome outcome = kept.apply(
            {.unreviewed = live_ ? live_->reviewed.changed_since(kept) : std::vector<std::string>()}, host_);
        for (const std::string& line : outcome.history)
            result.findings.add({std::string(name_of(Concern::history)), line});
        for (const std::string& line : describe_outcome(outcome, result.id)) notice(line);
        if (!outcome.conflicts.empty())
            fail("nothing was applied; the changes are kept for `agentbox changes apply {}`", result.id);
    } catch (const Error& error) {
        report_undelivered(result, error.what());
    }
}

}  // namespace agentbox
