#include "sys/processes.hpp"

#include "sys/files.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

pid_t to_pid(std::string_view text) {
    return static_cast<pid_t>(parse_unsigned(text).value_or(0));
}

std::vector<pid_t> threads_of(pid_t pid) {
    std::vector<pid_t> threads;
    const Fd folder = open_at(AT_FDCWD, fmt::format("/proc/{}/task", pid), O_RDONLY | O_DIRECTORY);
    if (!folder) return threads;
    for (const DirEntry& entry : list_directory(folder.get())) threads.push_back(to_pid(entry.name));
    return threads;
}

}  // namespace

std::string read_process_file(pid_t pid, std::string_view name) {
    constexpr size_t largest_smaps = size_t{64} << 20;
    return read_file(AT_FDCWD, fmt::format("/proc/{}/{}", pid, name), largest_smaps).value_or("");
}

std::vector<pid_t> children_of_thread(pid_t pid, pid_t thread) {
    std::vector<pid_t> children;
    const std::string text = read_process_file(pid, fmt::format("task/{}/children", thread));
    for (const std::string_view child : split(text, ' ')) children.push_back(to_pid(child));
    std::erase(children, 0);
    return children;
}

std::vector<ProcessEntry> descendants_of(pid_t ancestor) {
    std::vector<ProcessEntry> tree{{ancestor, 0, threads_of(ancestor)}};
    for (size_t next = 0; next < tree.size(); ++next) {
        const ProcessEntry parent = tree[next];
        for (const pid_t thread : parent.threads) {
            for (const pid_t child : children_of_thread(parent.pid, thread)) {
                tree.push_back({child, parent.pid, threads_of(child)});
            }
        }
    }
    tree.erase(tree.begin());
    return tree;
}

std::optional<ProcessStat> stat_of(pid_t pid) {
    const std::string text = read_process_file(pid, "stat");
    // The process chooses its name, which may hold anything; the last bracket ends it.
    const size_t name_end = text.rfind(')');
    if (name_end == std::string::npos) return std::nullopt;
    const auto fields = split(std::string_view(text).substr(name_end + 1), ' ');
    constexpr size_t first_time = 11;
    if (fields.size() < first_time + 4) return std::nullopt;
    const auto ticks = [&](size_t index) { return parse_unsigned(fields[first_time + index]).value_or(0); };
    return ProcessStat{fields[0][0], to_pid(fields[1]), to_pid(fields[2]), ticks(2) + ticks(3)};
}

uint64_t count_other_threads() {
    const Fd processes = open_at(AT_FDCWD, "/proc", O_RDONLY | O_DIRECTORY);
    uint64_t threads = 1;  // an init, which does not show
    if (!processes) return threads;
    for (const DirEntry& entry : list_directory(processes.get())) {
        const auto pid = static_cast<pid_t>(parse_unsigned(entry.name).value_or(0));
        if (pid != 0 && pid != getpid())
            threads += keyed_number(read_process_file(pid, "status"), "Threads:").value_or(0);
    }
    return threads;
}

}  // namespace agentbox
