#include "audit/listing.hpp"
#include "cli/commands.hpp"
#include "core/base/error.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr int exit_broken = 1;
constexpr uint64_t usual_runs = 50;

constexpr std::string_view usage =
    "Usage: agentbox audit list [--limit N]       list the latest runs\n"
    "       agentbox audit show ID                print the records of one run\n"
    "       agentbox audit verify [--head HEAD]   check the hash chain, and print its head\n"
    "\n"
    "ID is a run's id, a prefix of one, or `last`. verify exits 1 if the chain is broken.";

uint64_t read_limit(const ParsedArguments& parsed) {
    if (!parsed.has("--limit")) return usual_runs;
    const std::string& text = parsed.flags.at("--limit");
    const uint64_t count = text == "none" ? UINT64_MAX : parse_unsigned(text).value_or(0);
    if (count == 0) fail("--limit: '{}' is not a number of runs; write for example 100, or none", text);
    return count;
}

std::optional<audit::Head> read_head(const ParsedArguments& parsed) {
    if (!parsed.has("--head")) return std::nullopt;
    const std::string& text = parsed.flags.at("--head");
    auto head = audit::Head::parse(trim(text));
    if (!head) fail("--head: '{}' is not of the form SEQ:HASH, as `agentbox audit verify` prints it", text);
    return head;
}

void check_action(const ParsedArguments& parsed) {
    const std::vector<std::string_view> actions{"list", "show", "verify"};
    const std::vector<std::string>& operands = parsed.operands;
    if (operands.empty())
        fail("audit needs one of {}; see `agentbox audit --help`", fmt::join(actions, ", "));
    const std::string& action = operands.front();
    if (!contains(actions, action))
        fail("unknown action '{}'; did you mean '{}'?", action, nearest(action, actions));
    const size_t count = action == "show" ? 2 : 1;
    if (operands.size() < count) fail("audit show needs a run's id, or `last`; see `agentbox audit list`");
    if (operands.size() > count) fail("audit {} does not take '{}'; remove it", action, operands[count]);
    if (parsed.has("--limit") && action != "list") fail("--limit is for audit list; remove it");
    if (parsed.has("--head") && action != "verify") fail("--head is for audit verify; remove it");
}

}  // namespace

int audit_main(Arguments arguments) {
    const ParsedArguments parsed =
        parse_arguments({usage,
                         {{"--json", "", "report as JSON"},
                          {"--limit", "N", "with list: this many runs, or none for all; default 50"},
                          {"--head", "SEQ:HASH", "with verify: a head that was printed earlier"}}},
                        arguments);
    if (parsed.help_shown) return 0;
    parsed.throw_if_wrong();
    check_action(parsed);

    const std::string& action = parsed.operands.front();
    const audit::Form form = parsed.has("--json") ? audit::Form::json : audit::Form::text;
    const audit::LogReader log(probe_host());
    if (action == "list") print(audit::list_runs(log, read_limit(parsed), form));
    if (action == "show") print(audit::show_run(log, parsed.operands[1], form));
    if (action != "verify") return 0;
    const audit::ChainReport report = log.verify(read_head(parsed));
    print(audit::describe(report, form));
    return report.problems.empty() ? 0 : exit_broken;
}

}  // namespace agentbox
