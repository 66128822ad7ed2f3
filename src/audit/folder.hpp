#pragma once

#include "host/host.hpp"

namespace agentbox::audit {

constexpr const char* current_file = "audit.jsonl";
constexpr const char* lock_file = "audit.lock";

struct LogFile {
    std::string name;
    Fd descriptor;
    uint64_t size = 0;

    /// Fewer bytes at the end of the file. Throws.
    std::string read(uint64_t offset, size_t count) const;
};

/// The folder of the log: audit.jsonl, the older audit.NNNNNN.jsonl, and audit.lock. Everything here throws.
class LogFolder {
public:
    /// Creates it if need be, but never inside another user's folder, as under `sudo -E`.
    static LogFolder for_writing(const Host& host);
    /// Nothing if it does not exist.
    static std::optional<LogFolder> for_reading(const Host& host);

    /// Held until the descriptor is closed. Gives up on a holder that makes no progress.
    Fd lock() const;
    /// Only a regular file, and not through a symlink. Its descriptor is empty if it does not exist.
    LogFile open(const std::string& name, int flags) const;
    /// Oldest first.
    std::vector<std::string> rotated_files() const;
    /// Gives the current file the next name in that list.
    void rotate() const;

    int descriptor() const { return folder_.get(); }
    std::string path_of(std::string_view name) const { return (path_ / name).str(); }

private:
    LogFolder(Path path, Fd folder) : path_(std::move(path)), folder_(std::move(folder)) {}

    Path path_;
    Fd folder_;
};

}  // namespace agentbox::audit
