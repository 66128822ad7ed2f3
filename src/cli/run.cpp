#include "supervisor/run.hpp"

#include "cli/commands.hpp"
#include "host/profile_store.hpp"
#include "sys/error.hpp"

namespace agentbox {
namespace {

constexpr std::string_view usage = R"(
Usage: agentbox run [OPTIONS] [--] COMMAND [ARG...]

Runs COMMAND in a fresh sandbox. Options end at the command.)";

/// Opened before the run, so that a bad path runs nothing.
Fd open_result_file(const std::string& path) {
    // An earlier command may have left a symlink in its place. /dev/stderr and /dev/fd/N are the caller's
    // own.
    const bool names_a_stream = path.starts_with("/dev/") || path.starts_with("/proc/");
    Fd file = open_at(AT_FDCWD, path,
                      O_WRONLY | O_CREAT | O_NOCTTY | (names_a_stream ? O_APPEND : O_TRUNC | O_NOFOLLOW),
                      DEFFILEMODE);
    if (!file) {
        fail("{}; give --result a path that you can write, and no symlink",
             SystemError("open", errno, path).what());
    }
    return file;
}

}  // namespace

int run_main(Arguments arguments) {
    const ParsedArguments parsed = parse_arguments(
        {usage,
         {{"--json", "", "print the result as JSON, with the output captured in it"},
          {"--result", "FILE", "write the result as JSON to FILE, with the output streaming"}},
         true,
         true},
        arguments);
    if (parsed.help_shown) return 0;

    Result result = new_result();
    result.is_reported = parsed.has("--json") || parsed.has("--result");
    Fd result_file;
    try {
        if (parsed.has("--result")) result_file = open_result_file(parsed.flags.at("--result"));
        parsed.throw_if_wrong();
        if (parsed.operands.empty()) fail("no command to run; write 'agentbox run [OPTIONS] -- COMMAND'");
        Host host = probe_host();
        Policy policy = build_policy(DiskProfiles(host), parsed.profiles, parsed.settings);
        if (result_file) policy.files.push_back(parsed.flags.at("--result"));  // so that it cannot be forged
        run_sandboxed(policy, std::move(host), parsed.operands, {.capture = parsed.has("--json")}, result);
    } catch (const std::exception& error) {
        result.reason = Reason::setup_error;
        result.exit_code = exit_code::refused;
        notice(result.error.emplace(error.what()));
    }

    try {
        if (result_file) write_json(result, result_file.get());
        if (parsed.has("--json")) write_json(result, STDOUT_FILENO);
    } catch (const Error& error) {
        notice(error.what());
        if (result.exit_code == 0) return exit_code::undelivered;
    }
    return result.exit_code;
}

}  // namespace agentbox
