#include "cli/result_output.hpp"

#include <sys/statvfs.h>

#include "plan/resolve.hpp"
#include "service/control/client.hpp"
#include "supervisor/launch.hpp"
#include "supervisor/run.hpp"
#include "sys/notice.hpp"

namespace agentbox {
namespace {

/// Only Landlock keeps a command from writing to such a pipe, and its nested supervisor is under none.
void refuse_read_only_pipe(const Fd& file, const std::string& path) {
    struct stat status {};
    struct statvfs mount {};
    if (fstat(file.get(), &status) == 0 && S_ISFIFO(status.st_mode) &&
        (fstatvfs(file.get(), &mount) < 0 || (mount.f_flag & ST_RDONLY) != 0))
        fail("--result: {} is a pipe in a read-only folder; name a file that you can write", path);
}

}  // namespace

std::vector<CommandFlag> result_flags() {
    return {{"--json", "", "print the result as JSON, with the output captured in it"},
            {"--result", "FILE", "write the result as JSON to FILE, and stream the output as usual"}};
}

ResultOutput::ResultOutput(const ParsedArguments& parsed) : parsed_(parsed), result_(new_result()) {
    result_.is_reported = parsed.has("--json") || parsed.has("--result");
}

std::optional<Path> ResultOutput::open_file(const Host& host, const std::string& workspace) {
    const std::string& path = parsed_.flags.at("--result");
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
    // Before, since its reader would notice an open; and after, since the path may have been changed.
    if (host.is_nested) refuse_read_only_pipe(open_at(AT_FDCWD, path, O_PATH), path);
    Fd file =
        open_at(AT_FDCWD, path,
                O_WRONLY | O_CREAT | O_NOCTTY | O_NONBLOCK | (is_stream ? O_APPEND : O_TRUNC | O_NOFOLLOW),
                DEFFILEMODE);
    if (!file) fail("{}; give --result a file that you can write", SystemError("open", errno, path).what());
    if (host.is_nested) refuse_read_only_pipe(file, path);
    file_ = std::move(file);
    return is_stream ? std::nullopt : std::optional(resolve(*host.files, path, here).path);
}

void ResultOutput::refuse(const std::exception& error) {
    set_refused(result_, error);
    notice(error.what());
}

int ResultOutput::finish() const {
    try {
        if (file_) write_json(result_, file_.get());
        if (parsed_.has("--json")) write_json(result_, STDOUT_FILENO);
    } catch (const Error& error) {
        notice(error.what());
        if (result_.exit_code == 0) return exit_code::undelivered;
    }
    return result_.exit_code;
}

int run_remotely(const service::Address& address, const ParsedArguments& parsed) {
    ResultOutput output(parsed);
    try {
        std::optional<Path> result_file;
        if (parsed.has("--result"))
            result_file = output.open_file(probe_host(), service::workspace_of(address));
        parsed.throw_if_wrong();
        const SignalInbox signals;
        service::call(address,
                      {.command = parsed.operands,
                       .settings = parsed.settings,
                       .profiles = parsed.profiles,
                       .streams = {.capture = parsed.has("--json")},
                       .signals = &signals,
                       .result_file = result_file},
                      output.result());
    } catch (const std::exception& error) {
        output.refuse(error);
    }
    return output.finish();
}

}  // namespace agentbox
