#include "plan/write_log.hpp"

#include "plan/resolve.hpp"
#include "sys/text.hpp"

namespace agentbox::write_log {
namespace {

constexpr std::string_view opening = "open ";
constexpr std::string_view closing = "close ";

/// A log that we cannot make sense of counts as open.
bool is_open_at(std::string_view log, FileTime time) {
    if (!log.starts_with(header)) return !log.empty();
    bool is_open = false;
    for (const std::string_view entry : split(log.substr(header.size()), '\n')) {
        if (header.starts_with(entry)) continue;  // two runs both found the log empty
        const auto count = parse_unsigned(entry.substr(entry.find(' ') + 1));
        if (!count) return true;
        const FileTime at{std::chrono::nanoseconds(*count)};
        if (entry.starts_with(closing) && at < time) is_open = false;
        if (entry.starts_with(opening) && at <= time) is_open = true;
    }
    return is_open;
}

}  // namespace

Path path_for(const Host& host, const FileInfo& folder) {
    return resolve(*host.files, fmt::format("{}/writes/{}", host.own.state, folder.inode)).path;
}

std::string line(bool is_open, FileTime time) {
    return fmt::format("{}{}\n", is_open ? opening : closing, time.time_since_epoch().count());
}

bool was_open(const Host& host, const Path& folder, FileTime time) {
    for (Path up = folder; !up.is_root(); up = up.parent()) {
        if (is_open_at(host.files->read_large(path_for(host, host.files->info(up))).value_or(""), time))
            return true;
    }
    return false;
}

bool may_be_planted(const Host& host, const Path& file) {
    return was_open(host, file, host.files->info(file).changed);
}

}  // namespace agentbox::write_log
