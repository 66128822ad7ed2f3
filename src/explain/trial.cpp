#include "explain/trial.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <boost/json.hpp>
#include <csignal>

#include "core/base/error.hpp"
#include "supervisor/run.hpp"

namespace agentbox {
namespace {

namespace json = boost::json;

constexpr size_t largest_trial_report = size_t{256} << 20;

void keep_end(std::string& output) {
    constexpr size_t kept = 2048;
    if (output.size() > kept) output.erase(0, output.size() - kept);
}

[[noreturn]] void run_and_report(const Policy& policy, const Host& host,
                                 const std::vector<std::string>& command, pid_t parent, int report) try {
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent) _exit(EXIT_FAILURE);
    // The denials come back as questions, and most of the later runs are meant to fail.
    dup2(open_at(AT_FDCWD, "/dev/null", O_WRONLY).get(), STDERR_FILENO);
    Result result = new_result();
    result.is_reported = true;
    try {
        run_sandboxed(policy, host, command, {.capture = true, .pass_stdin = false}, result);
    } catch (const std::exception& error) {
        result.reason = Reason::setup_error;
        result.error = error.what();
    }
    keep_end(result.captured_stdout);
    keep_end(result.captured_stderr);
    write_json(result, report);
    _exit(EXIT_SUCCESS);
} catch (...) {
    _exit(EXIT_FAILURE);
}

Trial read_report(const json::value& result) {
    const auto text = [](const json::value& object, std::string_view key) {
        const json::string* found = object.at(key).if_string();
        return found != nullptr ? std::string(*found) : std::string();
    };
    Trial trial{.exit_code = result.at("exit_code").to_number<int>()};
    if (text(result, "reason") == name_of(Reason::setup_error)) trial.refusal = text(result, "error");
    for (const json::value& denial : result.at("denials").as_array())
        trial.denials.push_back({text(denial, "kind"), text(denial, "target"), 1, text(denial, "hint")});
    for (const json::value& file : result.at("files").as_array()) {
        if (text(file, "access") == "read") trial.files_read.emplace_back(text(file, "path"));
    }
    for (const json::value& program : result.at("programs").as_array())
        trial.files_read.emplace_back(text(program, "path"));
    trial.has_all_files = result.at("omitted").at("files").to_number<uint64_t>() == 0;
    trial.last_output = text(result, "stderr").empty() ? text(result, "stdout") : text(result, "stderr");
    trial.last_output += '\n' + text(result, "error");
    if (text(result, "reason") != "exited") trial.last_output += "\nended by: " + text(result, "reason");
    return trial;
}

}  // namespace

Trial run_trial(Policy policy, const Host& host, const std::vector<std::string>& command) {
    policy.audit.trace = true;
    policy.approval = {};
    policy.changes.on_exit = OnExit::discard;
    policy.changes.exports.clear();

    // A process for each run: init starts as a copy of its supervisor, which must hold no secret from the
    // last.
    Pipe report = make_pipe();
    const pid_t parent = getpid();
    const pid_t child = check(fork(), "start a run");
    if (child == 0) run_and_report(policy, host, command, parent, report.write.get());
    report.write.reset();
    const std::string text = read_all(report.read.get(), largest_trial_report).value_or("");
    report.read.reset();
    retry_on_eintr([&] { return waitpid(child, nullptr, 0); });

    json::error_code error;
    const json::value result = json::parse(text, error);
    if (error) fail("a run ended without a result; try it alone, with 'agentbox run --trace'");
    return read_report(result);
}

}  // namespace agentbox
