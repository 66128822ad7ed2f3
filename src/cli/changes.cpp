#include <csignal>

#include "cli/commands.hpp"
#include "service/control/client.hpp"
#include "service/named/live_files.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"
#include "workspace/listing.hpp"
#include "workspace/patch.hpp"

namespace agentbox {
namespace {

constexpr int exit_incomplete = 1;

constexpr std::string_view usage =
    "Usage: agentbox changes list [ID]            the kept runs, or one run's changes\n"
    "       agentbox changes diff ID [PATH...]    a patch for `git apply`\n"
    "       agentbox changes apply ID [PATH...]   write all, or these, to the workspace\n"
    "       agentbox changes discard ID | --all\n"
    "\n"
    "Review what `agentbox run --keep` wrote, or what a named sandbox has written so far.\n"
    "ID is a run's id, the start of one, `last` for this project's newest, or a sandbox's name.\n"
    "A PATH starts at the top of the workspace; naming a held file releases it.";

struct Request {
    Host host;
    ChangeStore store;
    std::string id;  ///< empty for a bare `list`
    std::vector<std::string> paths;
    std::vector<std::string> excluded;
    bool wants_json = false;
    bool wants_stat = false;
    bool is_live = false;  ///< `id` is a sandbox's name
};

int print_changes(const Request& request, const RunSummary& run, const Changes& changes) {
    print(request.wants_json ? changes_as_json(run, changes) : changes_as_text(changes));
    return 0;
}

int list(Request& request) {
    if (request.is_live) {
        const std::string manifest = ask(service::open_files(request.id), {LiveRequest::Kind::list}).manifest;
        return print_changes(request, decode_summary(manifest), decode_changes(manifest));
    }
    if (!request.id.empty()) {
        KeptRun run = request.store.open(request.id, KeptRun::Use::read);
        for (const std::string& line : run.review_history(request.host)) notice(line);
        if (run.summary().is_half_applied)
            notice(fmt::format("an apply is unfinished; finish it with `agentbox changes apply {}`",
                               request.id));
        return print_changes(request, run.summary(), run.changes());
    }
    const std::vector<RunSummary> runs = request.store.unfinished_runs();
    print(request.wants_json ? runs_as_json(runs) : runs_as_text(runs));
    for (const auto& [id, reason] : request.store.unreadable())
        notice(fmt::format("cannot read the changes kept as {}: {}", id, reason));
    if (const std::optional<std::string> line = request.store.reminder()) notice(*line);
    return 0;
}

void mention_gap(const std::vector<std::string>& paths, std::string_view what) {
    if (!paths.empty()) notice(fmt::format("the patch lacks {}: {}", what, first_of(paths)));
}

int diff(Request& request) {
    const LiveRequest review{.kind = LiveRequest::Kind::diff,
                             .is_review = !request.wants_stat,
                             .named = request.paths,
                             .excluded = request.excluded};
    KeptRun run = request.is_live ? take_snapshot(service::open_files(request.id), review)
                                  : request.store.open(request.id, KeptRun::Use::read);
    const PatchStyle style = request.wants_stat           ? PatchStyle::stat
                             : isatty(STDOUT_FILENO) != 0 ? PatchStyle::terminal
                                                          : PatchStyle::plain;
    const RunSummary& summary = run.summary();
    const bool is_in_repository = summary.project && summary.project->contains(summary.workspace);
    const std::string place(is_in_repository ? summary.workspace.below(*summary.project) : "");
    const PatchGaps gaps =
        write_patch(without(run.changes(), run.relative_paths(request.excluded)),
                    run.relative_paths(request.paths), run, style, print, summary.id_length, place);
    for (const std::string& line : describe_holds(gaps.held)) notice(line);
    if (!gaps.held.empty())
        notice(fmt::format("to see a held file, name it: agentbox changes diff {} PATH", request.id));
    mention_gap(gaps.in_git_folder, "what git takes from no patch");
    mention_gap(gaps.inexpressible,
                "modes, empty folders, moved masks and special files that git cannot express");
    mention_gap(gaps.without_base,
                "files that the host changed during the run, as it would undo that (name one to see it)");
    std::vector<std::string> not_stored = gaps.not_stored;
    not_stored.resize(not_stored.size() - gaps.without_base.size());
    mention_gap(not_stored, "files that were too large to keep, or unreadable");
    return gaps.not_stored.empty() ? 0 : exit_incomplete;
}

/// To stop halfway would leave the workspace neither old nor new, so these signals wait until we have exited.
void finish_whatever_the_signal() {
    sigset_t ending;
    sigemptyset(&ending);
    for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) sigaddset(&ending, number);
    sigprocmask(SIG_BLOCK, &ending, nullptr);
}

int apply(Request& request) {
    const auto apply_run = [&](KeptRun run, const std::vector<std::string>& unreviewed) {
        finish_whatever_the_signal();
        return run.apply(
            {run.relative_paths(request.paths), run.relative_paths(request.excluded), unreviewed},
            request.host);
    };
    const ApplyOutcome outcome = request.is_live
                                     ? apply_live_changes(service::open_files(request.id), apply_run)
                                     : apply_run(request.store.open(request.id, KeptRun::Use::write), {});
    if (request.wants_json) print(outcome_as_json(outcome, request.id));
    for (const std::string& line : describe_outcome(outcome, request.id)) notice(line);
    if (!outcome.conflicts.empty()) {
        notice(
            "nothing was applied; leave these out with --exclude, or merge them by hand from `agentbox "
            "changes diff`");
        return exit_incomplete;
    }
    const size_t count = outcome.selection.chosen.size();
    if (!request.wants_json)
        print(fmt::format("applied {} change{} to {}\n", count, count == 1 ? "" : "s",
                          printable(outcome.workspace.str())));
    return outcome.selection.lacks_content() ? exit_incomplete : 0;
}

int discard(Request& request) {
    if (request.is_live)
        fail("'{0}' is running, and holds its changes; end it with `agentbox stop {0}`", request.id);
    if (!request.id.empty()) {
        request.store.discard(request.id);
        return 0;
    }
    std::vector<std::string> ids;
    for (const RunSummary& run : request.store.unfinished_runs()) ids.push_back(run.id);
    for (const auto& [id, reason] : request.store.unreadable()) ids.push_back(id);
    for (const std::string& id : ids) request.store.discard(id);
    print(fmt::format("discarded the changes of {} run{}\n", ids.size(), ids.size() == 1 ? "" : "s"));
    return 0;
}

struct Subcommand {
    std::string_view name;
    int (*run)(Request&);
    bool needs_id;
    bool takes_paths;
    bool takes_json;
};
constexpr Subcommand actions[] = {
    {.name = "list", .run = list, .takes_json = true},
    {.name = "diff", .run = diff, .needs_id = true, .takes_paths = true},
    {.name = "apply", .run = apply, .needs_id = true, .takes_paths = true, .takes_json = true},
    {.name = "discard", .run = discard, .needs_id = true},
};

const Subcommand& find_action(const std::vector<std::string>& operands) {
    std::vector<std::string_view> names;
    for (const Subcommand& action : actions) {
        if (!operands.empty() && action.name == operands.front()) return action;
        names.push_back(action.name);
    }
    if (operands.empty())
        fail("changes needs one of {}; see `agentbox changes --help`", fmt::join(names, ", "));
    fail("unknown action '{}'; did you mean '{}'?", operands.front(), nearest(operands.front(), names));
}

/// A sandbox's name comes first, then what is kept, and then the start of a sandbox's id.
void find_subject(Request& request, const std::string& wanted) {
    const bool is_kept = request.store.has_id_starting_with(wanted);
    std::optional<service::Description> sandbox;
    try {
        if (wanted != "last") sandbox = service::find_sandbox(wanted);
    } catch (const Error&) {
        if (!is_kept) throw;  // what is kept needs no folder of sockets
    }
    request.is_live = sandbox && (sandbox->name == wanted || !is_kept);
    request.id = request.is_live    ? sandbox->name
                 : wanted == "last" ? request.store.find_last(request.host)
                                    : request.store.find(wanted);
}

/// The parser keeps one value for each flag, and this one may repeat.
std::vector<std::string> take_excluded(std::vector<std::string>& arguments) {
    constexpr std::string_view joined = "--exclude=";
    std::vector<std::string> excluded;
    for (auto each = arguments.begin(); each != arguments.end() && *each != "--";) {
        if (*each == "--exclude" && each + 1 != arguments.end()) {
            excluded.push_back(each[1]);
            each = arguments.erase(each, each + 2);
        } else if (each->starts_with(joined)) {
            excluded.push_back(each->substr(joined.size()));
            each = arguments.erase(each);
        } else {
            ++each;
        }
    }
    return excluded;
}

}  // namespace

int changes_main(Arguments arguments) {
    std::vector<std::string> rest(arguments.begin(), arguments.end());
    const std::vector<std::string> excluded = take_excluded(rest);
    const ParsedArguments parsed = parse_arguments(
        {usage,
         {{"--json", "", "with list or apply: report as JSON"},
          {"--stat", "", "with diff: count the changed lines of each file"},
          {"--exclude", "PATH", "with diff or apply: leave out this file or folder; may repeat"},
          {"--all", "", "with discard: the kept runs of every project"}}},
        rest);
    if (parsed.help_shown) return 0;
    parsed.throw_if_wrong();
    const std::vector<std::string>& operands = parsed.operands;
    const Subcommand& action = find_action(operands);
    if (parsed.has("--all") && (action.name != "discard" || operands.size() > 1))
        fail("--all goes with no id, and only with discard; write `agentbox changes discard --all`");
    if (parsed.has("--stat") && action.name != "diff")
        fail("--stat goes with diff; write `agentbox changes diff --stat ID`");
    if (!excluded.empty() && !action.takes_paths) fail("--exclude goes with diff or apply; remove it");
    if (action.needs_id && operands.size() < 2 && !parsed.has("--all"))
        fail("changes {} needs a run's id, or `last`; see `agentbox changes list`", action.name);
    if (!action.takes_paths && operands.size() > 2)
        fail("changes {} takes one id, and no paths; remove '{}'", action.name, operands[2]);
    if (!action.takes_json && parsed.has("--json"))
        fail("changes {} has no JSON form; use `agentbox changes list ID --json`", action.name);

    const Host host = probe_host();
    Request request{.host = host,
                    .store = ChangeStore(host.own),
                    .excluded = excluded,
                    .wants_json = parsed.has("--json"),
                    .wants_stat = parsed.has("--stat")};
    if (operands.size() > 1) {
        find_subject(request, operands[1]);
        request.paths.assign(operands.begin() + 2, operands.end());
    }
    return action.run(request);
}

}  // namespace agentbox
