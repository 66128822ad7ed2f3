#pragma once

// A project's cache has numbered generations. A sandbox holds a shared lock on the one that it shows, so only
// a generation that nobody shows is ever changed or removed, and each is a state that one run has seen whole.

#include <optional>

#include "workspace/tree.hpp"

namespace agentbox::packages {

class Generation {
public:
    /// Makes it if it is missing, and locks it.
    explicit Generation(Path path);
    /// An empty one that no run will find until it is published.
    static Generation spare_in(const Path& cache);

    const Path& path() const { return path_; }
    int files() const { return files_.get(); }
    /// Of a small file beside `files`; empty if there is none.
    std::string read(const std::string& name) const;
    void write(const std::string& name, std::string_view text) const;

    /// Takes this one out of use, and gives one with its contents that no sandbox shows. That is this very
    /// one if nobody else holds it. Nothing if it has been removed meanwhile.
    std::optional<Generation> take_for_change() &&;
    /// Makes it the newest.
    void publish();
    /// No later run will find it. Those that show it are not disturbed.
    void retire();

private:
    bool is_at_its_path() const;
    void move_to(const Path& path);

    Path path_;
    Fd folder_;
    Fd files_;
};

/// Removes, from the folder of all caches, what nobody holds and is outdated, long unused, or one too many.
void sweep(const FileView& files, const Path& all);

}  // namespace agentbox::packages
