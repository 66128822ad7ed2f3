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
    "opencode.jsonc", ".opencode"};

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

std::span<const std::string_view> host_executed_git_names() {
    return git_names;
}

bool is_host_executed(std::string_view relative_path) {
    const std::string path = lower_case(relative_path);  // the host's filesystem may fold case
    const std::vector<std::string_view> parts = split(path, '/');
    const auto is_git_name = [](std::string_view part) { return contains(git_names, part); };
    for (auto part = parts.begin(); part != parts.end(); ++part) {
        if (contains(project_names, *part)) return true;
        if (*part != ".git") continue;
        if (++part == parts.end()) return true;
        // A submodule's name may hold slashes, so any depth counts there. Elsewhere "hooks" may be a branch.
        const bool holds_git_folders = *part == "modules" || *part == "worktrees";
        return holds_git_folders ? std::any_of(part, parts.end(), is_git_name) : is_git_name(*part);
    }
    return false;
}

}  // namespace agentbox
