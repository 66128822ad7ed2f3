#pragma once

#include "host/host.hpp"

namespace agentbox {

/// Keys that a grant can show without --allow-sensitive, but that we must not lead anyone to: those that a
/// key store only links to, as with a repository of dotfiles, and those of other users.
class KeptKeys {
public:
    /// `host` outlives it.
    explicit KeptKeys(const Host& host);

    /// Why the host's `path` gives access to keys, if it does. It may hold symlinks.
    std::optional<std::string> objection(const Path& path) const;

private:
    const Host& host_;
    std::vector<Path> stores_;
    std::vector<std::pair<Path, Path>> linked_;  ///< a real file, and its name in a store
};

}  // namespace agentbox
