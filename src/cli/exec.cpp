#include "cli/commands.hpp"
#include "cli/result_output.hpp"

namespace agentbox {
namespace {

constexpr std::string_view usage = R"(
Usage: agentbox exec [OPTIONS] NAME [--] COMMAND [ARG...]

Runs COMMAND in the sandbox that 'agentbox start --name NAME' made. Options may also follow NAME, and end at
the command.)";

}  // namespace

int exec_main(Arguments arguments) {
    const Syntax syntax{.usage = usage,
                        .flags = result_flags(),
                        .takes_policy = true,
                        .ends_at_operand = true,
                        .shown_keys = {"limits.timeout", "limits.output", "limits.memory", "limits.cpu_time",
                                       "limits.pids", "workspace.chdir", "environment.pass"}};
    ParsedArguments parsed = parse_arguments(syntax, arguments);
    std::string name;
    if (!parsed.help_shown && !parsed.operands.empty()) {
        name = parsed.operands.front();
        std::vector<std::string> others(arguments.begin(), arguments.end());
        others.erase(others.end() - std::ssize(parsed.operands));
        parsed = parse_arguments(syntax, others);
    }
    if (parsed.help_shown) return 0;
    if (!parsed.error && parsed.operands.empty())
        parsed.error.emplace("no command to run; write 'agentbox exec NAME [OPTIONS] -- COMMAND'");
    return run_remotely({service::Kind::sandbox, name}, parsed);
}

}  // namespace agentbox
