#include "service/named/inside_files.hpp"

#include "core/base/error.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"
#include "workspace/import.hpp"

namespace agentbox {
namespace {

constexpr std::string_view marker = "--inside";

std::vector<std::string> command(const std::string& program, std::string_view verb, const std::string& path,
                                 uint64_t first, uint64_t second = 0) {
    return {program,
            "cp",
            std::string(marker),
            std::string(verb),
            path,
            std::to_string(first),
            std::to_string(second)};
}

std::string with_home(const std::string& path) {
    const char* home = getenv("HOME");
    return home != nullptr && (path == "~" || path.starts_with("~/")) ? home + path.substr(1) : path;
}

void print_file(const std::string& path, uint64_t offset, uint64_t length) {
    // Non-blocking, in case it is a FIFO.
    const Fd file = open_at(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    struct stat status {};
    check(file ? fstat(file.get(), &status) : -1, "read", path);
    if (S_ISDIR(status.st_mode)) throw SystemError("read", EISDIR, path);
    if (!S_ISREG(status.st_mode)) fail("{} is not a regular file", path);
    std::string bytes(length, '\0');
    size_t filled = 0;
    for (ssize_t count = 1; count > 0 && filled < length; filled += count) {
        count = check(pread(file.get(), &bytes[filled], length - filled, static_cast<off_t>(offset + filled)),
                      "read", path);
    }
    print(fmt::format("{}\n{}", status.st_size, std::string_view(bytes).substr(0, filled)));
}

}  // namespace

std::vector<std::string> reading_command(const std::string& program, const std::string& path, uint64_t offset,
                                         uint64_t length) {
    return command(program, "read", path, offset, length);
}

std::vector<std::string> writing_command(const std::string& program, const std::string& path, uint64_t size) {
    return command(program, "write", path, size);
}

std::vector<std::string> unpacking_command(const std::string& program, const std::string& path,
                                           bool may_go_into) {
    return command(program, "unpack", path, may_go_into ? 1 : 0);
}

std::string failure_of_inside_command(const Result& result) {
    constexpr std::string_view prefix = "agentbox: ";
    constexpr size_t longest = 5000;
    const std::string_view said = trim(result.captured_stderr);
    if (said.starts_with(prefix)) return std::string(said.substr(prefix.size(), longest));
    if (result.exit_code == exit_code::not_executable)
        return "files are written by agentbox's copy inside; start the sandbox with --allow-command agentbox "
               "too";
    if (result.reason == Reason::output) return "that is more than the sandbox's --max-output; ask for less";
    return result.error.value_or(
        fmt::format("agentbox's copy inside ended with {} ({})", result.exit_code, name_of(result.reason)));
}

bool is_inside_command(std::span<const std::string> arguments) {
    return arguments.size() == 5 && arguments[0] == marker;
}

int run_inside_command(std::span<const std::string> arguments) try {
    const std::string& verb = arguments[1];
    const std::string path = with_home(arguments[2]);
    const uint64_t first = parse_unsigned(arguments[3]).value_or(0);
    const uint64_t second = parse_unsigned(arguments[4]).value_or(0);
    if (verb == "read") {
        print_file(path, first, second);
    } else if (verb == "write") {
        fill_file(path, STDIN_FILENO, first, DEFFILEMODE);
    } else if (verb == "unpack") {
        unpack_import(STDIN_FILENO, path, first != 0);
    } else {
        fail("{} is for agentbox's own use", marker);
    }
    return 0;
} catch (const SystemError& error) {
    const bool is_full = error.code == ENOSPC || error.code == EFBIG;
    notice(fmt::format("{}{}", error.what(), is_full ? "; raise the sandbox's --disk" : ""));
    return error.code == EACCES || error.code == EROFS || error.code == EPERM ? exit_file_denied
                                                                              : EXIT_FAILURE;
}

}  // namespace agentbox
