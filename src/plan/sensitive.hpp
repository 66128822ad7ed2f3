#pragma once

#include "host/host.hpp"

namespace agentbox {

/// Where this host keeps what no sandbox should get by accident. All paths are free of symlinks.
struct SensitivePaths {
    explicit SensitivePaths(const Host& host) : SensitivePaths(host, *host.files) {}
    SensitivePaths(const Host& host, const FileView& files);

    std::vector<Path> homes;       ///< $HOME first
    std::vector<Path> key_stores;  ///< the user's keys and logins, and sockets that act with their power
    std::vector<Path> system_secrets;
    std::vector<Path> own_state;  ///< agentbox's records and homes; they may not exist yet

    /// "/", a home folder, or a parent of one.
    bool covers_a_home(const Path& path) const;
    /// Why showing `path` needs --allow-sensitive, if it does. A folder that only contains a key store
    /// is left to the caller, who may mask the store instead.
    std::optional<std::string> objection(const Path& path) const;
    /// The same where nothing in `path` will be masked.
    std::optional<std::string> objection_to_all_of(const Path& path) const;
    std::optional<Path> key_store_within(const Path& path) const;
    bool is_own_state(const Path& path) const;
};

/// To read these for a root caller is not to read them as root.
bool is_system_folder(const Path& path);
/// Whether it lies in /proc, /sys or /dev, where only /dev/shm holds ordinary files.
bool is_kernel_path(const Path& path);

/// Whether a file of this name usually holds credentials.
bool is_secret_file_name(std::string_view name);

}  // namespace agentbox
