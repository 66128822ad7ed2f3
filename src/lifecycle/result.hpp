#pragma once

#include <optional>
#include <string>
#include <vector>

namespace boost::json {
class object;
}

namespace agentbox {

namespace exit_code {
constexpr int undelivered =
    123;  ///< the command succeeded, but its output or changes could not be brought out
constexpr int timeout = 124;
constexpr int refused = 125;
constexpr int not_executable = 126;
constexpr int not_found = 127;
constexpr int signal_base = 128;
constexpr int killed = 137;
}  // namespace exit_code

enum class Reason { exited, signaled, timeout, memory, cpu_time, output, setup_error, finding };

struct Usage {
    double wall_ms = 0;
    double cpu_ms = 0;
    uint64_t peak_memory_bytes = 0;
    uint64_t output_bytes = 0;
};

struct Layers {
    bool namespaces = false;
    int landlock = 0;
    bool seccomp = false;
    bool cgroup = false;
};

struct Denial {
    std::string kind;
    std::string target;
    uint64_t count = 0;
    std::string hint;
};

struct ChangedPath {
    std::string path;
    std::string change;
};

struct Finding {
    std::string kind;
    std::string detail;
};

/// The connections that the gate made to one target.
struct Connection {
    std::string target;
    uint64_t count = 0;
    uint64_t bytes_sent = 0;
    uint64_t bytes_received = 0;
};

/// The requests to one target that the gate put one secret into.
struct CredentialUse {
    std::string name;
    std::string target;
    uint64_t count = 0;
};

struct Approval {
    std::string kind;
    std::string subject;
    std::string answer;
    std::string by;
};

struct Execution {
    std::string path;
    std::vector<std::string> arguments;
    uint64_t count = 0;
};

struct FileAccess {
    std::string path;
    std::string access;  ///< "read" or "write"
    uint64_t count = 0;
};

/// Keeps the first entries and counts the rest, so that a sandbox cannot grow a result without bound.
template <typename Entry>
struct CappedList {
    static constexpr size_t capacity = 1000;

    void add(Entry entry) {
        if (entries.size() < capacity) {
            entries.push_back(std::move(entry));
        } else {
            ++omitted;
        }
    }

    std::vector<Entry> entries;
    uint64_t omitted = 0;
};

/// How a run ended. Its strings hold any bytes; the JSON writer makes them valid.
struct Result {
    std::string id;
    std::optional<std::string> profile;
    std::optional<std::string> isolation;
    std::optional<std::string> workspace_mode;
    bool is_reported = false;  ///< --json or --result was given
    Reason reason = Reason::setup_error;
    int exit_code = exit_code::refused;
    std::optional<int> signal;
    std::optional<std::string> error;
    std::string captured_stdout;
    std::string captured_stderr;
    bool truncated = false;
    bool was_cancelled = false;  ///< the command was told to stop by its caller; not in the JSON
    Usage usage;
    Layers layers;
    std::vector<std::string> degraded;
    std::vector<std::string> limits_reached;  ///< named as under `limits.`, such as "pids" and "disk"
    CappedList<Denial> denials;
    CappedList<std::string> gate_failures;
    CappedList<ChangedPath> changes;
    CappedList<ChangedPath> discarded;  ///< changes that were thrown away
    CappedList<Finding> findings;
    CappedList<Connection> connections;
    CappedList<CredentialUse> credentials;
    CappedList<Approval> approvals;
    CappedList<Execution> programs;  ///< this and the next are filled only by --trace
    CappedList<FileAccess> files;
};

std::string_view name_of(Reason reason);
/// The result without stdout and stderr, as a value and as text.
boost::json::object to_json_without_output(const Result& result);
std::string json_without_output(const Result& result);
/// Writes one line of JSON, in pieces, so that captured output is never held twice. Throws.
void write_json(const Result& result, int descriptor);

}  // namespace agentbox
