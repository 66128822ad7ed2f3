#include "supervisor/run.hpp"

#include "cli/commands.hpp"
#include "host/profile_store.hpp"
#include "plan/resolve.hpp"
#include "supervisor/launch.hpp"
#include "sys/error.hpp"

namespace agentbox {
namespace {

constexpr std::string_view usage = R"(
Usage: agentbox run [OPTIONS] [--] COMMAND [ARG...]

Runs COMMAND in a fresh sandbox. Options end at the command.)";

/// Opened before the run, so that a bad path runs nothing.
Fd open_result_file(const std::string& path, const Host& host, const std::string& workspace) {
    const Path here = host.current_folder.value_or(Path());
    const bool is_stream = path == "/dev/stdout" || path == "/dev/stderr" || path.starts_with("/dev/fd/") ||
                           path.starts_with("/proc/self/fd/");
    // An earlier command may have left a symlink on the way, or a FIFO that nobody reads.
    const Path project = resolve(*host.files, host.expand(workspace, here).str()).path;
    for (const Path& link : resolve(*host.files, path, here).links) {
        if (!is_stream && project.contains(link) && !project.contains(host.home)) {
            fail("--result: {} is a symlink in the workspace; name the real path", link);
        }
    }
    Fd file =
        open_at(AT_FDCWD, path,
                O_WRONLY | O_CREAT | O_NOCTTY | O_NONBLOCK | (is_stream ? O_APPEND : O_TRUNC | O_NOFOLLOW),
                DEFFILEMODE);
    if (!file) fail("{}; give --result a file that you can write", SystemError("open", errno, path).what());
    return file;
}

/// A mistake is held back until the result file is open, so that it is reported there too.
Policy read_policy(const ParsedArguments& parsed, const Host& host, Fd& result_file) {
    Policy policy;
    std::exception_ptr mistake;
    try {
        parsed.throw_if_wrong();
        if (parsed.operands.empty()) fail("no command to run; write 'agentbox run [OPTIONS] -- COMMAND'");
        policy = build_policy(DiskProfiles(host), parsed.profiles, parsed.settings);
    } catch (const Error&) {
        mistake = std::current_exception();
    }
    if (parsed.has("--result")) {
        result_file = open_result_file(parsed.flags.at("--result"), host, policy.workspace.path);
        policy.files.push_back(parsed.flags.at("--result"));  // so that it cannot be forged
    }
    if (mistake) std::rethrow_exception(mistake);
    return policy;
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
    std::optional<Host> host;
    std::optional<Policy> policy;
    try {
        policy = read_policy(parsed, host.emplace(probe_host()), result_file);
        run_sandboxed(*policy, std::move(*host), parsed.operands, {.capture = parsed.has("--json")}, result);
    } catch (const std::exception& error) {
        set_refused(result, error);
        notice(error.what());
        if (host && !policy) record_without_policy(*host, parsed.settings, parsed.operands, result);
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
