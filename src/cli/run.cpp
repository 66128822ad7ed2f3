#include "supervisor/run.hpp"

#include <malloc.h>

#include "audit/trail.hpp"
#include "cli/commands.hpp"
#include "cli/nested_run.hpp"
#include "cli/result_output.hpp"
#include "core/base/error.hpp"
#include "host/profile_store.hpp"
#include "nesting/client.hpp"
#include "nesting/outer.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr std::string_view usage = R"(
Usage: agentbox run [OPTIONS] [--] COMMAND [ARG...]

Runs COMMAND in a fresh sandbox. Options end at the command.)";

/// A mistake is held back until the result file is open, so that it is reported there too.
Policy read_policy(const ParsedArguments& parsed, const Host& host, ResultOutput& output) {
    Policy policy;
    std::exception_ptr mistake;
    try {
        parsed.throw_if_wrong();
        policy = build_policy(DiskProfiles(host), parsed.profiles, parsed.settings);
    } catch (const Error&) {
        mistake = std::current_exception();
    }
    if (parsed.has("--result")) {
        output.open_file(host, policy.workspace.path);
        policy.files.push_back(parsed.flags.at("--result"));  // so that it cannot be forged
    }
    if (mistake) std::rethrow_exception(mistake);
    return policy;
}

/// A guess, before any profile is read. A wrong one costs only time.
bool can_use_head_start(const ParsedArguments& parsed) {
    return !parsed.error && !any_of(parsed.profiles, [](const std::string& name) {
        return name != "high" && name != "medium";
    }) && !any_of(parsed.settings, [](const PlacedSetting& given) {
        return given.setting.key == "isolation" || given.setting.key == "credentials";
    });
}

}  // namespace

int run_main(Arguments arguments) {
    Syntax syntax{usage, result_flags(), true, true};
    syntax.flags.push_back({"--pool", "NAME", "take a warm sandbox from 'agentbox pool start NAME'"});
    ParsedArguments parsed = parse_arguments(syntax, arguments);
    if (parsed.help_shown) return 0;
    if (!parsed.error && parsed.operands.empty())
        parsed.error.emplace("no command to run; write 'agentbox run [OPTIONS] -- COMMAND'");
    const nesting::Outer* const outer = nesting::Outer::instance;
    if (parsed.has("--pool")) {
        if (outer != nullptr) fail("a nested sandbox cannot come from a pool; drop --pool");
        return run_remotely({service::Kind::pool, parsed.flags.at("--pool")}, parsed);
    }
    if (outer == nullptr && nesting::is_offered()) return run_nested(arguments, parsed);

    // One step of the heap's end serves a whole run, and the kernel takes it back at exit anyway.
    constexpr int heap_step = 1 << 20;
    mallopt(M_TOP_PAD, heap_step);
    mallopt(M_TRIM_THRESHOLD, 2 * heap_step);

    ResultOutput output(parsed);
    Result& result = output.result();
    std::optional<Host> host;
    std::optional<Policy> policy;
    try {
        HeadStart head_start =
            outer == nullptr && can_use_head_start(parsed) ? make_head_start(result.id) : HeadStart();
        if (outer != nullptr) head_start.cgroup.emplace();  // it stays in the outer sandbox's
        policy = read_policy(parsed, host.emplace(outer != nullptr ? outer->host() : probe_host()), output);
        if (outer != nullptr) outer->narrow(*policy);
        run_sandboxed(std::move(*policy), std::move(*host), parsed.operands,
                      {.capture = parsed.has("--json")}, result, std::move(head_start));
    } catch (const std::exception& error) {
        output.refuse(error);
        if (host && !policy) record_without_policy(*host, parsed.settings, parsed.operands, result);
    }
    if (outer != nullptr) outer->report_end(result);
    return output.finish();
}

}  // namespace agentbox
