#include "cli/commands.hpp"
#include "core/base/error.hpp"
#include "host/profile_store.hpp"
#include "service/control/client.hpp"
#include "service/control/start.hpp"

namespace agentbox {
namespace {

constexpr std::string_view start_usage = R"(
Usage: agentbox start --name NAME [OPTIONS]

Starts a long-lived sandbox for 'agentbox exec'. --timeout and --max-output apply to each command; the other
limits are shared.)";

constexpr std::string_view ps_usage = R"(
Usage: agentbox ps [--json]

Lists your named sandboxes.)";

constexpr std::string_view stop_usage = R"(
Usage: agentbox stop NAME [OPTIONS]

Ends a named sandbox, and returns when it has been cleaned up.)";

}  // namespace

int start_main(Arguments arguments) {
    const ParsedArguments parsed = parse_arguments({start_usage,
                                                    {{"--name", "NAME", "what to call the sandbox"},
                                                     {"--json", "", "describe it as 'agentbox ps' does"}},
                                                    true},
                                                   arguments);
    if (parsed.help_shown) return 0;
    parsed.throw_if_wrong();
    if (!parsed.has("--name") || !parsed.operands.empty())
        fail("write 'agentbox start --name NAME [OPTIONS]', and then 'agentbox exec NAME COMMAND'");
    const std::string& name = parsed.flags.at("--name");
    const Host host = probe_host();
    service::start_sandbox(name, build_policy(DiskProfiles(host), parsed.profiles, parsed.settings), host);
    if (!parsed.has("--json")) return 0;
    std::vector<service::Description> started;
    if (auto description = service::find_sandbox(name)) started.push_back(std::move(*description));
    print(service::to_json(service::Kind::sandbox, started));
    return 0;
}

int ps_main(Arguments arguments) {
    const ParsedArguments parsed = parse_arguments({ps_usage, {{"--json", "", "print JSON"}}}, arguments);
    if (parsed.help_shown) return 0;
    parsed.throw_if_wrong();
    if (!parsed.operands.empty()) fail("ps takes no operand; write 'agentbox ps [--json]'");
    const auto format = parsed.has("--json") ? service::to_json : service::to_table;
    print(format(service::Kind::sandbox, service::list(service::Kind::sandbox)));
    return 0;
}

int stop_main(Arguments arguments) {
    const ParsedArguments parsed =
        parse_arguments({.usage = stop_usage,
                         .flags = {{"--json", "", "print the sandbox's result as JSON"}},
                         .takes_policy = true,
                         .shown_keys = {"workspace.on_exit", "workspace.export"}},
                        arguments);
    if (parsed.help_shown) return 0;
    parsed.throw_if_wrong();
    if (parsed.operands.size() != 1 || !parsed.profiles.empty())
        fail("write 'agentbox stop NAME [--keep | --apply] [--export PATH:DEST]'");
    Result result;
    const int code = service::stop({service::Kind::sandbox, parsed.operands.front()}, parsed.settings,
                                   parsed.has("--json") ? &result : nullptr);
    if (parsed.has("--json")) write_json(result, STDOUT_FILENO);
    return code;
}

}  // namespace agentbox
