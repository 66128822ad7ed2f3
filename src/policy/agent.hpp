#pragma once

#include <map>
#include <string>
#include <vector>

namespace agentbox {

/// A JSON or TOML file of the user's, of which the agent gets a copy without its secrets.
struct SettingsFile {
    std::string path;               ///< under "~", or absolute
    std::vector<std::string> keep;  ///< dotted keys; empty: all
    std::vector<std::string> drop;  ///< dotted keys
    std::string defaults;           ///< in the file's own syntax; the user's values win over these
    std::string overrides;          ///< the same, but these win
};

/// What a coding agent needs of the host. Paths are as written.
struct AgentPolicy {
    bool home_per_project = false;
    std::vector<std::string> programs;       ///< names to find on PATH
    std::vector<std::string> installations;  ///< folders where their installers put the rest
    std::vector<std::string> show;           ///< globs under "~": read-only, and linked into HOME
    std::vector<SettingsFile> settings;
    std::map<std::string, std::string> moved;  ///< a usual path, and where a variable puts it: "$NAME/rest"
    std::vector<std::string> worktrees;        ///< folders of the project where it makes git worktrees
};

}  // namespace agentbox
