#pragma once

#include "lifecycle/observer.hpp"

namespace agentbox {

/// The covers of a running sandbox. Each is a mount on one file, and goes when the host puts another file in
/// that one's place, as editors do. The methods that mount throw if a file is left bare.
class LiveCovers {
public:
    /// The arguments outlive it.
    LiveCovers(const Host& host, const Plan& plan);
    void attach(const Handles& handles) { handles_ = &handles; }

    /// The host paths that are covered.
    std::vector<Path> sources() const;
    bool covers(const Path& source) const;
    /// A cover that only protects a file leaves it readable.
    bool hides(const Path& source) const;
    /// Those of the masks that came after the start.
    std::vector<Path> late_sources() const;

    /// What comes to the place of a mask that the command has removed is a new file like any other.
    void forget_removed(const Controls& controls);
    /// Covers again what the host has replaced.
    void renew();
    /// Lays those of `masks` that hide a host's file, and takes the late masks of the `lifted` sources off.
    void update(std::vector<Mount> masks, const std::vector<Path>& lifted);

private:
    struct Cover {
        Mount mount;
        FileTime changed;  ///< of the file, since a freed inode's number is soon used again
        bool is_late = false;
    };

    std::string content_now(const Mount& cover) const;
    const Mount* holder_of(const Path& target) const;
    bool shows_hosts_file(const Path& target) const;
    std::vector<Mount> git_masks() const;
    std::vector<Path> places_of(const std::vector<Path>& targets) const;
    void lay(const std::vector<Mount>& covers, const std::vector<Path>& outdated,
             const std::vector<Path>& lifted);

    const Host& host_;
    const Plan& plan_;
    const Handles* handles_ = nullptr;
    std::vector<Cover> covers_;
    std::vector<Mount> pending_;  ///< covers whose files do not show inside yet
    bool has_git_masks_ = false;
};

}  // namespace agentbox
