#pragma once

// Which ecosystems the project uses, and what the user has configured for them.

#include <functional>

#include "plan/draft.hpp"
#include "plan/patterns.hpp"

namespace agentbox::ecosystems {

constexpr size_t most_lockfile_entries = 20'000;

/// The workspace, the folders above it in its repository, and its immediate subfolders.
class Project {
public:
    explicit Project(const Draft& draft);

    const std::vector<Path>& folders() const { return folders_; }
    bool uses(const EcosystemFile& file) const;
    /// The matches of a glob in each of its folders.
    std::vector<Path> find(std::string_view pattern);
    /// The texts of the files that `name` matches. All calls share one budget of files and bytes, and what
    /// does not fit in it is passed over.
    Words read(std::string_view name);
    /// The groups of each match of `regex` in those texts. There is a budget of matches too.
    std::vector<Words> search(std::string_view name, const Regex& regex);
    /// Whether the command, or whoever wrote the project, decides what lies there.
    bool holds(const Path& path) const;
    /// `resolved`, or a symlink on the way to it.
    bool has_a_say_in(const Resolved& resolved) const;

    /// Parsed at the first call.
    const Ecosystem& ecosystem(const EcosystemFile& file);
    Finder& finder() { return finder_; }

private:
    void add_folder(const Path& folder, const std::vector<DirEntry>& entries);

    const FileView& files_;
    Finder finder_;
    size_t files_left_ = 256;
    size_t bytes_left_ = size_t{16} << 20;
    size_t matches_left_ = most_lockfile_entries;
    std::optional<Path> top_;
    std::vector<Path> folders_;
    std::vector<std::string_view> names_;  ///< of what the folders hold, sorted
    std::map<std::string_view, Ecosystem> parsed_;
};

/// Whether `folder` is the top of a repository, or holds some ecosystem's marker.
bool is_a_project(const FileView& files, const Path& folder);

/// Gives $NAME and ~ their values: an ecosystem's settings, or else the caller's variables.
class UserSettings {
public:
    UserSettings(const Draft& draft, Project& project, const Ecosystem& ecosystem);

    /// One text for each value that it cites, and so none if one is unset. `escape` is applied to the values.
    Words expand(const std::string& text, const std::function<std::string(const std::string&)>& escape = {});
    /// The first of `candidates` that expands to an absolute path.
    std::optional<Path> first_path(const Words& candidates);
    const Words& values(const std::string& name);
    /// Whether a value so far came from a file that the project could have changed.
    bool is_tainted() const { return is_tainted_; }

private:
    void read(const UserSetting& setting, Words& values);

    const Draft& draft_;
    Project& project_;
    const Ecosystem& ecosystem_;
    std::map<std::string, Words> known_;
    bool is_tainted_ = false;
};

/// Whether a toolchain or a cache may be shown from there without a grant.
bool may_show_unasked(const Draft& draft, const Project& project, const Resolved& found);

}  // namespace agentbox::ecosystems
