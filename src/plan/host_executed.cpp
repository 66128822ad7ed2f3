#include "plan/host_executed.hpp"

#include <strings.h>

#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr std::string_view project_names[] = {
    // Shells and version managers, on entering the folder
    ".envrc", ".direnv", "mise.toml", ".mise.toml", "mise.local.toml", ".mise.local.toml", ".mise",
    ".config/mise", "mise.dev.toml", "mise.development.toml", "mise.test.toml", "mise.ci.toml",
    // Hook managers, on commit or checkout
    ".husky", ".githooks", ".pre-commit-config.yaml", "lefthook.yml", "lefthook.yaml", "lefthook.toml",
    ".lefthook", ".lefthook.yml", "lefthook-local.yml", ".lefthook.yaml", ".lefthook.toml", "lefthook.json",
    "lefthook-local.yaml", "lefthook-local.toml", ".lefthook-local.yml", ".lefthook-local",
    // Editors and debuggers, on opening the folder
    ".vscode", ".idea", ".zed", ".devcontainer", ".devcontainer.json", ".exrc", ".nvim.lua", ".nvimrc",
    ".dir-locals.el", ".gdbinit",
    // Agents: their hooks, tool servers and permissions
    ".claude", ".mcp.json", ".cursor", ".codex", ".gemini", ".aider.conf.yml", "opencode.json",
    "opencode.jsonc", ".opencode", ".agents"};

/// Each entry of one is a working tree, with project files of its own.
constexpr std::string_view folders_with_worktrees[] = {".claude", ".gemini"};

constexpr std::string_view made_by_opencode[] = {".gitignore", "node_modules", "package-lock.json",
                                                 "bun.lock"};

constexpr std::string_view git_names[] = {"hooks", "config", "config.worktree", "commondir", "gitdir"};

}  // namespace

std::span<const std::string_view> host_executed_names() {
    return project_names;
}

bool is_host_executed_name(std::string_view name) {
    // The host's filesystem may fold case.
    return any_of(project_names, [&](std::string_view known) {
        return known.size() == name.size() && strncasecmp(known.data(), name.data(), name.size()) == 0;
    });
}

bool holds_worktrees(std::string_view parent, std::string_view name) {
    return name == "worktrees" && contains(folders_with_worktrees, parent);
}

bool is_made_at_each_start(std::string_view folder, std::string_view relative_path) {
    return folder == ".opencode" &&
           contains(made_by_opencode, relative_path.substr(0, relative_path.find('/')));
}

std::span<const std::string_view> host_executed_git_names() {
    return git_names;
}

bool is_host_executed(std::string_view relative_path) {
    const std::vector<std::string_view> parts = split(relative_path, '/');
    // The host's filesystem may fold case.
    const auto is_git_name = [](std::string_view part) { return contains(git_names, lower_case(part)); };
    for (auto part = parts.begin(); part != parts.end(); ++part) {
        const bool leads_into_worktree = parts.end() - part > 3 && holds_worktrees(part[0], part[1]);
        if (is_host_executed_name(*part) && !leads_into_worktree) return true;
        if (lower_case(*part) != ".git") continue;
        if (++part == parts.end()) return true;
        // A submodule's name may hold slashes, so any depth counts there. Elsewhere "hooks" may be a branch.
        const bool holds_git_folders = lower_case(*part) == "modules" || lower_case(*part) == "worktrees";
        return holds_git_folders ? std::any_of(part, parts.end(), is_git_name) : is_git_name(*part);
    }
    return false;
}

}  // namespace agentbox
