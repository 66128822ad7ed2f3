// The table's rows for limits on the machine's resources.

#include "policy/bindings.hpp"

namespace agentbox {

std::vector<Option> limit_options() {
    const auto cpus_or_all = [](std::string_view text) {
        return text == "all" ? Limit<Cpus>() : parse_cpus(text);
    };
    return {
        {"limits.memory",
         {{"--memory", "SIZE"}},
         "limit the memory of all processes together",
         bind::limit(FIELD(limits.memory), parse_size)},
        {"limits.pids",
         {{"--pids", "N"}},
         "limit the number of processes and threads",
         bind::limit(FIELD(limits.pids), parse_count)},
        {"limits.cpus",
         {{"--cpus", "N"}},
         "limit the number of CPUs in use",
         bind::limit(FIELD(limits.cpus), cpus_or_all)},
        {"limits.cpu_time",
         {{"--cpu-time", "DURATION"}},
         "limit the CPU time of all processes together",
         bind::limit(FIELD(limits.cpu_time), parse_duration)},
        {"limits.disk",
         {{"--disk", "SIZE"}},
         "limit temporary storage: workspace writes, HOME, /tmp and /dev/shm",
         bind::limit(FIELD(limits.disk), parse_size)},
        {"limits.timeout",
         {{"--timeout", "DURATION"}},
         "kill the command after this much wall-clock time",
         bind::limit(FIELD(limits.timeout), parse_duration)},
        {"limits.output",
         {{"--max-output", "SIZE"}},
         "limit the size of stdout and stderr together",
         bind::limit(FIELD(limits.output), parse_size)},
        {"limits.open_files",
         {},
         "open descriptors of each process",
         bind::limit(FIELD(limits.open_files), parse_count)},
        {"limits.file_size",
         {},
         "size of any one written file",
         bind::limit(FIELD(limits.file_size), parse_size)},
        {"limits.io_rate",
         {},
         "bytes a second read from, and written to, each disk",
         bind::limit(FIELD(limits.io_rate), parse_size)},
    };
}

}  // namespace agentbox
