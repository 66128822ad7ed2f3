#pragma once

#include "workspace/ignore_rules.hpp"
#include "workspace/tree.hpp"

namespace agentbox {

/// Tells a project's sources from what tools can make again. It asks the host's index and ignore files.
class Sources {
public:
    /// `project` is the top of the repository, if there is one. `host` outlives this.
    Sources(const Host& host, Path workspace, const std::optional<Path>& project);

    /// Untracked, and named and placed like a cache, a dependency or a build's output.
    bool is_product(const std::string& path, bool is_folder);
    /// That, or untracked and ignored by git. It may be someone's notes or data, but the sources come first.
    bool can_wait(const std::string& path, bool is_folder);
    /// Whether a user would miss this change. `writes` holds the sandbox's side.
    bool is_wanted(const std::string& path, const Change& change, const Tree& writes);

    static bool is_named_like_product(std::string_view path);

private:
    /// The path itself, or something below it.
    bool is_tracked(const Path& path);
    bool has_own_build(const Path& folder);
    bool is_ignored(const Path& path, bool is_folder);
    const IgnoreRules& rules_in(const Path& folder);
    void read_index(const Path& file, size_t id_length);

    const Host& host_;
    Path workspace_;
    Path top_;
    std::optional<std::set<std::string>> tracked_;  ///< from `top_`; read when first needed
    std::map<Path, IgnoreRules> rules_;
    std::map<Path, bool> ignored_folders_;
    std::map<Path, bool> building_folders_;
};

}  // namespace agentbox
