#include "service/shell/caller.hpp"

#include <unistd.h>

#include "sys/files.hpp"
#include "sys/processes.hpp"
#include "sys/text.hpp"

namespace agentbox::service {
namespace {

constexpr std::string_view shells[] = {"sh", "ash", "bash", "dash", "ksh", "zsh"};

using Words = std::vector<std::string_view>;

/// The line is the model's choice, so one that repeats an agent's last word must not be enough.
bool ends_alike(const Words& theirs, const Words& ours) {
    return theirs.size() > 1 && ours.size() > 1 && theirs.back() == ours.back() &&
           (ours.end()[-2] != "-c" || theirs.end()[-2] == "-c");
}

bool passes_on(pid_t pid, const Words& ours, bool is_hook) {
    const std::string command = read_process_file(pid, "cmdline");
    const std::vector<std::string_view> words = split(command, '\0');
    if (words.empty()) return false;
    return ends_alike(words, ours) ||
           (is_hook && contains(shells, Path(words.front()).name()) && contains(words, "-c"));
}

}  // namespace

std::string start_time_of(pid_t pid) {
    constexpr size_t place_after_name = 19;  // see proc_pid_stat(5)
    const std::string stat = read_process_file(pid, "stat");
    const auto fields = split(std::string_view(stat).substr(stat.rfind(')') + 1), ' ');
    return fields.size() > place_after_name ? std::string(fields[place_after_name]) : "";
}

Caller find_caller(bool is_hook) {
    const std::string ours = read_process_file(getpid(), "cmdline");
    const std::vector<std::string_view> words = split(ours, '\0');
    pid_t pid = getppid();
    while (passes_on(pid, words, is_hook)) {
        const std::optional<ProcessStat> stat = stat_of(pid);
        if (!stat || stat->parent <= 0) break;
        pid = stat->parent;
    }
    Caller caller{pid, start_time_of(pid)};
    const std::string link = fmt::format("/proc/{}/cwd", pid);
    if (const auto folder = read_link(AT_FDCWD, link)) caller.folder = Path(*folder);
    if (struct stat status{}; stat(link.c_str(), &status) == 0) caller.folder_inode = status.st_ino;
    return caller;
}

}  // namespace agentbox::service
