// Lists the command's writes when it has ended, and keeps, applies or exports them.

#include "quarantine/masks.hpp"
#include "supervisor/feature.hpp"
#include "supervisor/file_desk.hpp"
#include "sys/text.hpp"
#include "workspace/baseline.hpp"
#include "workspace/export.hpp"
#include "workspace/live.hpp"
#include "workspace/relative_path.hpp"
#include "workspace/store.hpp"

namespace agentbox {
namespace {

std::string count_of_changes(size_t count) {
    return fmt::format("{} change{}", count, count == 1 ? "" : "s");
}

/// The command has run, so this is no refusal; but a script must not go on as if its output had arrived.
void report_undelivered(Result& result, const std::string& message) {
    notice(message);
    if (!result.error) result.error = message;
    if (result.exit_code == 0) result.exit_code = exit_code::undelivered;
}

void add_findings(Result& result, const Changes& changes, const std::string& folder) {
    for (const auto& [path, change] : changes) {
        for (const Concern concern : change.concerns)
            result.findings.add({std::string(name_of(concern)), relative::join(folder, path)});
    }
}

class ChangesFeature final : public Feature {
public:
    ChangesFeature(const Policy& policy, const Host& host, const std::vector<std::string>& command)
        : policy_(policy), host_(host), command_(command) {}

    void prepare(const Plan& plan) override {
        plan_ = &plan;
        revise(policy_.changes);
        baseline_.reset();
        if (plan.has_namespaces() && (has_project() || plan.workspace.mode == WorkspaceMode::empty))
            baseline_.emplace(plan, keeps_);
    }

    void revise(const ChangesPolicy& wanted) override {
        const WorkspaceMode mode = plan_->workspace.mode;
        const bool keeps = wanted.on_exit != OnExit::discard;
        if (keeps && !has_project()) {
            fail("--keep and --apply need a cow or copy workspace, and this one is {}; {}", name_of(mode),
                 mode == WorkspaceMode::empty ? "run in a project folder, or use --export"
                                              : "add --workspace-mode cow, or drop the flag");
        }
        if (keeps) (void)ChangeStore(host_.own);  // better to refuse now than to lose the command's work
        std::vector<PlannedExport> exports;
        for (const Export& one : wanted.exports) exports.push_back(plan_export(one, *plan_, policy_, host_));
        exports_ = std::move(exports);
        wanted_ = with_one_run_fitting_the_store(wanted);
        keeps_ = keeps;
    }

    void attach(Handles& handles, Controls& controls) override {
        handles_ = &handles;
        controls_ = &controls;
    }

    void serve(Fd& connection) override {
        if (handles_ == nullptr) return;
        if (!desk_) open_desk();
        desk_->add(std::move(connection));
    }

    void watch(Wakeups& wakeups) override {
        if (desk_) desk_->watch(wakeups);
    }

    void finish(Result& result) override {
        desk_.reset();
        if (result.reason == Reason::setup_error) return;

        // Keeping comes first, so that an export into the workspace is not taken for an edit on the host.
        size_t kept = 0;
        try {
            if (baseline_ && (keeps_ || result.is_reported || isatty(STDERR_FILENO) != 0))
                kept = collect(result);
        } catch (const Error& error) {
            if (keeps_) {
                report_undelivered(result, fmt::format("no changes were kept: {}", error.what()));
                keep_nothing(result);
            } else {
                notice(fmt::format("the list of changes is incomplete: {}", error.what()));
            }
        }
        // The exit code now also tells whether everything was kept. A part of the changes is not applied
        // unasked.
        const bool succeeded = result.reason == Reason::exited && result.exit_code == 0;
        for (const PlannedExport& planned : exports_) export_one(planned, result);
        if (kept == 0) return;
        if (wanted_.on_exit == OnExit::apply && succeeded) {
            apply(result);
        } else {
            notice(fmt::format("kept {}{}; see `agentbox changes diff {}`", count_of_changes(kept),
                               wanted_.on_exit == OnExit::apply ? " unapplied, as the run failed" : "",
                               result.id));
        }
    }

private:
    /// Its thread gets its own plan and descriptors: after an error, the sandbox is destroyed before we are.
    void open_desk() {
        const auto copy = [](const Fd& folder) { return Fd(fcntl(folder.get(), F_DUPFD_CLOEXEC, 0)); };
        const auto files = std::make_shared<LivingWorkspace>(
            LivingWorkspace{*plan_,
                            policy_,
                            host_,
                            baseline_ ? &*baseline_ : nullptr,
                            copy(handles_->workspace_writes),
                            {copy(handles_->workspace), copy(handles_->tmp), copy(handles_->home)}});
        desk_.emplace([files](int client, const FileDesk::Pause& pause) { files->serve(client, pause); },
                      [this](bool is_wanted) { controls_->pause(is_wanted); });
    }

    bool has_project() const {
        return plan_->workspace.mode == WorkspaceMode::cow || plan_->workspace.mode == WorkspaceMode::copy;
    }

    int top_of(Area area) const {
        return (area == Area::workspace ? handles_->workspace
                : area == Area::tmp     ? handles_->tmp
                                        : handles_->home)
            .get();
    }

    /// Gives what each masked file that the command wrote would then hold on the host.
    std::map<std::string, std::string> add_mask_writes(Changes& changes) const {
        std::map<std::string, std::string> contents;
        const Tree scratch(handles_->scratch.get(), Tree::Modes::override);
        const Path& workspace = plan_->workspace.host_path;
        for (quarantine::MaskFile& mask : quarantine::MaskFile::all_in(*plan_)) {
            const auto written = has_project() && workspace.contains(mask.host_path())
                                     ? mask.take_write(scratch)
                                     : std::nullopt;
            if (!written) continue;
            const std::string path(mask.host_path().below(workspace));
            changes[path] = {baseline_->host_tree()->inspect(path), written->entry, false, {Concern::masked}};
            contents[path] = written->bytes.value_or("");
        }
        return contents;
    }

    /// Returns how many changes were kept.
    size_t collect(Result& result) const {
        const Tree writes(handles_->workspace_writes.get(), Tree::Modes::override);
        auto [changes, is_complete] = baseline_->compare_with(writes, wanted_.max_files.value_or(UINT64_MAX));
        const std::map<std::string, std::string> mask_writes = add_mask_writes(changes);
        for (const auto& [path, change] : changes) result.changes.add({path, std::string(verb_of(change))});
        if (!is_complete) ++result.changes.omitted;
        if (!is_complete && keeps_) fail("there are more than changes.max_files allows; raise that");

        const OpenChangedFile open_changed = [&](const std::string& path) {
            if (mask_writes.contains(path)) return quarantine::file_in_memory(mask_writes.at(path));
            Fd file = writes.open_file(path);
            check(file.get(), "read the sandbox's file", path);
            return file;
        };
        if (!changes.empty() && (keeps_ || result.is_reported)) {
            Destination project = describe_destination(baseline_->host_tree(), plan_->workspace.host_path,
                                                       plan_->workspace, policy_, host_);
            add_nested_repositories(project, changes, host_);
            review(changes, open_changed, project, wanted_);
            add_findings(result, changes, "");
        }
        if (keeps_) {
            keep(changes, open_changed, result);
        } else if (isatty(STDERR_FILENO) != 0) {
            mention_discarded(changes);
        }
        return keeps_ ? changes.size() : 0;
    }

    void keep(Changes& changes, const OpenChangedFile& open_changed, Result& result) const {
        const RunSummary summary{result.id, plan_->workspace.host_path,
                                 fmt::to_string(fmt::join(command_, " "))};
        ChangeStore store(host_.own);
        for (const std::string& id :
             store.keep(summary, changes, open_changed, *baseline_->host_tree(), wanted_))
            notice(fmt::format("dropped the changes kept as {} to stay within changes.max_total", id));
        const auto lost = std::find_if(changes.begin(), changes.end(), [](const Changes::value_type& entry) {
            return entry.second.is_left_out();
        });
        if (lost == changes.end()) return;
        report_undelivered(result, fmt::format("a path was not kept, as {}; see `agentbox changes list {}`",
                                               explain(*lost->second.concerns.begin()), result.id));
    }

    /// Leaves a record all the same, so that `last` does not mean an earlier run.
    void keep_nothing(Result& result) const {
        try {
            Changes none;
            keep(none, {}, result);
        } catch (const Error&) {
            notice("`last` still means an earlier run");
        }
    }

    void mention_discarded(const Changes& changes) const {
        std::vector<std::string_view> missed;
        for (const auto& [path, change] : changes) {
            const auto exports_it = [&name = path](const PlannedExport& planned) {
                return planned.area == Area::workspace && relative::contains(planned.source, name);
            };
            if (is_probably_wanted(path, change) && !any_of(exports_, exports_it)) missed.emplace_back(path);
        }
        if (missed.empty()) return;
        constexpr size_t longest_shown = 60;
        notice(fmt::format("discarded {} ({}{}); {}", count_of_changes(missed.size()),
                           missed.front().substr(0, longest_shown), missed.size() > 1 ? ", ..." : "",
                           baseline_->host_tree() != nullptr
                               ? "add --keep to review and apply changes"
                               : "add --export, or --keep in a project folder"));
    }

    void export_one(const PlannedExport& planned, Result& result) const {
        // The modes of the host's own files stay as they are.
        const bool is_on_host = planned.area == Area::workspace && !baseline_;
        try {
            const Tree area(top_of(planned.area), is_on_host ? Tree::Modes::respect : Tree::Modes::override);
            const ExportOutcome outcome = run_export(planned, area, plan_->workspace, policy_, host_);
            add_findings(result, outcome.changes, outcome.folder.str());
            for (const std::string& line : describe_holds(outcome.selection.held))
                notice(planned.written + ": " + line);
            if (!outcome.is_whole) fail("not everything was copied");
        } catch (const Error& error) {
            report_undelivered(result, fmt::format("{}: {}", planned.written, error.what()));
        }
    }

    void apply(Result& result) const {
        try {
            const ApplyOutcome outcome =
                ChangeStore(host_.own).open(result.id, KeptRun::Use::write).apply({});
            for (const std::string& line : describe_outcome(outcome, result.id)) notice(line);
            if (!outcome.conflicts.empty())
                fail("nothing was applied; the changes are kept for `agentbox changes apply {}`", result.id);
        } catch (const Error& error) {
            report_undelivered(result, error.what());
        }
    }

    const Policy& policy_;
    const Host& host_;
    const std::vector<std::string>& command_;
    ChangesPolicy wanted_;
    bool keeps_ = false;
    const Plan* plan_ = nullptr;
    std::optional<Baseline> baseline_;
    std::vector<PlannedExport> exports_;
    Handles* handles_ = nullptr;
    Controls* controls_ = nullptr;
    std::optional<FileDesk> desk_;  ///< last, since its thread uses the rest
};

}  // namespace

std::unique_ptr<Feature> make_changes_feature(const Policy& policy, const Host& host,
                                              const std::vector<std::string>& command) {
    return std::make_unique<ChangesFeature>(policy, host, command);
}

}  // namespace agentbox
