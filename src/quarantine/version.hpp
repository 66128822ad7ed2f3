#pragma once

#include <functional>

#include "workspace/tree.hpp"

namespace agentbox::quarantine {

/// What was at one path at one moment.
struct Version {
    Entry entry;
    std::optional<std::string> bytes;  ///< of a file, unless it is too large to hold

    static Version of_text(std::string text, mode_t mode);
    bool exists() const { return entry.exists(); }
    /// Times do not count, unless they are all that there is to go by.
    bool operator==(const Version& other) const;
};

/// All of the host, for paths that hold no symlink. A command may have closed the user's own folders.
const Tree& host_tree();
inline std::string in_host_tree(const Path& path) {
    return std::string(path.below(Path()));
}

Version read_version(const Tree& tree, const std::string& path);
inline Version read_version(const Path& path) {
    return read_version(host_tree(), in_host_tree(path));
}
/// Puts a file or symlink in place in one move, with any folders that it needs, or removes what is there.
/// Throws.
void put_version(const Tree& tree, const std::string& path, const Version& version);
/// The same on the sandbox's scratch space.
void put_on_scratch(const Tree& scratch, const std::string& path, const Version& version);
/// Removes a folder, if it is empty.
bool remove_empty_folder(const Tree& tree, const std::string& path);

/// Calls `visit` with each entry at and below `top` that is no folder, and enters the folders that `enters`
/// accepts. Git's sample hooks are passed over. False if there was too much to visit it all.
bool for_each_file(const Tree& tree, const std::string& top,
                   const std::function<bool(const std::string&)>& enters,
                   const std::function<void(const std::string&)>& visit);

/// An unnamed file that holds `bytes`.
Fd file_in_memory(std::string_view bytes);

}  // namespace agentbox::quarantine
