#include "cli/commands.hpp"
#include "service/client.hpp"
#include "service/live_files.hpp"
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
    "       agentbox changes discard ID\n"
    "\n"
    "Review what `agentbox run --keep` wrote, or what a named sandbox has written so far.\n"
    "ID is a run's id, the start of one, `last`, or a sandbox's name.\n"
    "A PATH starts at the top of the workspace; naming a held file releases it.";

struct Request {
    ChangeStore store;
    std::string id;  ///< empty for a bare `list`
    std::vector<std::string> paths;
    bool wants_json = false;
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
        const KeptRun run = request.store.open(request.id, KeptRun::Use::read);
        return print_changes(request, run.summary(), run.changes());
    }
    const std::vector<RunSummary> runs = request.store.unfinished_runs();
    print(request.wants_json ? runs_as_json(runs) : runs_as_text(runs));
    for (const auto& [id, reason] : request.store.unreadable())
        notice(fmt::format("cannot read the changes kept as {}: {}", id, reason));
    return 0;
}

void mention_gap(const std::vector<std::string>& paths, std::string_view what) {
    if (paths.empty()) return;
    notice(fmt::format("the patch lacks {}: {}{}", what, paths.front(),
                       paths.size() > 1 ? fmt::format(" and {} more", paths.size() - 1) : ""));
}

int diff(Request& request) {
    KeptRun run = request.is_live ? take_snapshot(service::open_files(request.id))
                                  : request.store.open(request.id, KeptRun::Use::read);
    const PatchStyle style = isatty(STDOUT_FILENO) != 0 ? PatchStyle::terminal : PatchStyle::plain;
    const PatchGaps gaps = write_patch(run.changes(), run.relative_paths(request.paths), run, style, print);
    for (const std::string& line : describe_holds(gaps.held)) notice(line);
    if (!gaps.held.empty())
        notice(fmt::format("to see a held file, name it: agentbox changes diff {} PATH", request.id));
    mention_gap(gaps.in_git_folder, "what git takes from no patch");
    mention_gap(gaps.inexpressible, "modes, empty folders and special files that git cannot express");
    mention_gap(gaps.not_stored, "files that were too large to keep, or unreadable");
    return gaps.not_stored.empty() ? 0 : exit_incomplete;
}

int apply(Request& request) {
    const auto apply_all = [&](KeptRun run) { return run.apply(run.relative_paths(request.paths)); };
    const ApplyOutcome outcome = request.is_live
                                     ? apply_live_changes(service::open_files(request.id), request.paths)
                                     : apply_all(request.store.open(request.id, KeptRun::Use::write));
    if (request.wants_json) print(outcome_as_json(outcome, request.id));
    for (const std::string& line : describe_outcome(outcome, request.id)) notice(line);
    if (!outcome.conflicts.empty()) {
        notice(
            "nothing was applied; name only other paths, or merge these by hand from `agentbox changes "
            "diff`");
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
    request.store.discard(request.id);
    return 0;
}

struct Action {
    std::string_view name;
    int (*run)(Request&);
    bool needs_id;
    bool takes_paths;
    bool takes_json;
};
constexpr Action actions[] = {
    {.name = "list", .run = list, .takes_json = true},
    {.name = "diff", .run = diff, .needs_id = true, .takes_paths = true},
    {.name = "apply", .run = apply, .needs_id = true, .takes_paths = true, .takes_json = true},
    {.name = "discard", .run = discard, .needs_id = true},
};

const Action& find_action(const std::vector<std::string>& operands) {
    std::vector<std::string_view> names;
    for (const Action& action : actions) {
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
    request.id = request.is_live ? sandbox->name : request.store.find(wanted);
}

}  // namespace

int changes_main(Arguments arguments) {
    const ParsedArguments parsed =
        parse_arguments({usage, {{"--json", "", "with list or apply: report as JSON"}}}, arguments);
    if (parsed.help_shown) return 0;
    parsed.throw_if_wrong();
    const std::vector<std::string>& operands = parsed.operands;
    const Action& action = find_action(operands);
    if (action.needs_id && operands.size() < 2)
        fail("changes {} needs a run's id, or `last`; see `agentbox changes list`", action.name);
    if (!action.takes_paths && operands.size() > 2)
        fail("changes {} takes one id, and no paths; remove '{}'", action.name, operands[2]);
    if (!action.takes_json && parsed.has("--json"))
        fail("changes {} has no JSON form; use `agentbox changes list ID --json`", action.name);

    Request request{.store = ChangeStore(probe_host().own), .wants_json = parsed.has("--json")};
    if (operands.size() > 1) {
        find_subject(request, operands[1]);
        request.paths.assign(operands.begin() + 2, operands.end());
    }
    return action.run(request);
}

}  // namespace agentbox
