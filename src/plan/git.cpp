#include "plan/git.hpp"

#include <ini.h>

#include <set>

#include "plan/host_executed.hpp"
#include "plan/resolve.hpp"
#include "sys/error.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

struct ConfigEntry {
    std::string section;  ///< as written, with any subsection
    std::string name;
    std::string value;  ///< as written, with any quotes

    bool is(const char* wanted_section, const char* wanted_name) const {
        return strcasecmp(section.c_str(), wanted_section) == 0 && strcasecmp(name.c_str(), wanted_name) == 0;
    }
    bool is_conditional_include() const {
        return strncasecmp(section.c_str(), "includeIf", strlen("includeIf")) == 0 && name == "path";
    }
    std::string unquoted() const {
        std::string text = value;
        std::erase(text, '"');
        return text;
    }
};

std::vector<ConfigEntry> read_config(const Host& host, const Path& file) {
    std::vector<ConfigEntry> entries;
    const auto text = host.files->read(resolve(*host.files, file.str()).path);
    if (!text) return entries;
    ini_allow_multiline = false;  // git indents its keys
    ini_max_line = 4096;
    const auto collect = [](void* list, const char* section, const char* name, const char* value) {
        static_cast<std::vector<ConfigEntry>*>(list)->push_back({section, name, value});
        return 1;
    };
    ini_parse_string(text->c_str(), collect, &entries);
    return entries;
}

/// Understands the usual condition, [includeIf "gitdir:~/work/"].
bool condition_holds(const Host& host, std::string_view section, const Path& project) {
    constexpr std::string_view mark = "\"gitdir:";
    const size_t start = section.find(mark);
    if (start == std::string_view::npos) return false;
    const std::string_view folder = section.substr(start + mark.size());
    return host.expand(folder.substr(0, folder.find_first_of("*\"")), {}).contains(project / ".git");
}

constexpr int deepest_include = 10;  // as in git

void collect_identity(const Host& host, const Path& file, const Path& project, int depth,
                      std::string& lines) {
    for (const ConfigEntry& entry : read_config(host, file)) {
        if (entry.is("user", "name") || entry.is("user", "email")) {
            if (!entry.value.ends_with('\\')) lines += fmt::format("\t{} = {}\n", entry.name, entry.value);
        } else if (depth < deepest_include &&
                   (entry.is("include", "path") ||
                    (entry.is_conditional_include() && condition_holds(host, entry.section, project)))) {
            collect_identity(host, host.expand(entry.unquoted(), file.parent()), project, depth + 1, lines);
        }
    }
}

/// The path that a one-line file of git's names, from that file's folder.
std::optional<Path> read_pointer(const Host& host, const Path& file) {
    const auto text = host.files->read(file);
    if (!text) return std::nullopt;
    return resolve(*host.files, trim(*text), file.parent()).path;
}

std::optional<Path> configured_worktree(const Host& host, const Path& git_folder) {
    for (const ConfigEntry& entry : read_config(host, git_folder / "config")) {
        if (entry.is("core", "worktree")) return resolve(*host.files, entry.unquoted(), git_folder).path;
    }
    return std::nullopt;
}

class ControlPaths {
public:
    explicit ControlPaths(const Host& host) : host_(host) {}

    void add_git_folder(const Path& folder, const Path& project) {
        for (const std::string_view name : host_executed_git_names()) add(folder / name);
        add_linked_hooks(folder / "hooks");
        add_config(folder / "config", project, 0);
        add_config(folder / "config.worktree", project, 0);
        for (const Path& worktree : entries(folder / "worktrees", FileKind::directory))
            add_git_folder(worktree, project);
        add_modules(folder / "modules");
    }

    void add_config(const Path& file, const Path& project, int depth) {
        if (!configs_read_.insert(file).second) return;
        for (const ConfigEntry& entry : read_config(host_, file)) {
            if (entry.is("core", "hooksPath")) {
                const Path hooks = host_.expand(entry.unquoted(), project);
                add(hooks);
                add_linked_hooks(hooks);
            } else if (entry.is("include", "path") || entry.is_conditional_include()) {
                const Path included = host_.expand(entry.unquoted(), file.parent());
                add(included);
                if (depth < deepest_include) add_config(included, project, depth + 1);
            }
        }
    }

    std::vector<Path> paths;

private:
    /// The repository is untrusted, and could be shaped to keep us walking.
    void spend(const Path& near) {
        constexpr int most_steps = 20'000;
        if (++steps_ > most_steps)
            fail("git's hooks and configuration are too many to protect, near {}; inspect it", near);
    }

    void add(const Path& path) {
        spend(path);
        paths.push_back(path);
    }

    std::vector<Path> entries(const Path& folder, FileKind kind) {
        if (host_.files->is_closed(folder)) add(folder);
        std::vector<Path> found;
        for (const DirEntry& entry : host_.files->list(folder)) {
            spend(folder);
            if (entry.kind == kind) found.push_back(folder / entry.name);
        }
        return found;
    }

    /// A hook is often a symlink to a script in the project.
    void add_linked_hooks(const Path& hooks) {
        for (const Path& hook : entries(hooks, FileKind::symlink)) add(hook);
    }

    void add_modules(const Path& folder) {
        for (const Path& module : entries(folder, FileKind::directory)) {
            const auto holds = [&](std::string_view name) {
                return host_.files->info(module / name).kind != FileKind::missing;
            };
            if (!holds("HEAD") && !holds("config")) {
                add_modules(module);  // a submodule's name may hold slashes
                continue;
            }
            const auto worktree = configured_worktree(host_, module);
            if (worktree) add(*worktree / ".git");
            add_git_folder(module, worktree.value_or(module));
        }
    }

    const Host& host_;
    std::set<Path> configs_read_;
    int steps_ = 0;
};

std::vector<Path> global_configs(const Host& host) {
    const std::string chosen = host.variable("GIT_CONFIG_GLOBAL");
    if (chosen.starts_with('/')) return {Path(chosen)};
    return {host.own.config.parent() / "git/config", host.home / ".gitconfig"};
}

}  // namespace

std::string git_identity(const Host& host, const Path& project) {
    // Root's files have another owner inside, which git would take as a reason to read each of them again.
    std::string lines = host.caller.uid == 0 ? "[core]\n\tcheckStat = minimal\n[user]\n" : "[user]\n";
    collect_identity(host, Path("/etc/gitconfig"), project, 0, lines);
    for (const Path& file : global_configs(host)) collect_identity(host, file, project, 0, lines);
    return lines;
}

std::optional<LinkedGitFolder> find_linked_git_folder(const Host& host, const Path& project) {
    constexpr std::string_view mark = "gitdir:";
    const auto text = host.files->read(project / ".git");
    if (!text || !text->starts_with(mark)) return std::nullopt;
    const std::string written(trim(std::string_view(*text).substr(mark.size())));
    const Path own = resolve(*host.files, written, project).path;
    // A back pointer that the project itself holds proves nothing.
    if (project.contains(own)) return std::nullopt;

    // The common folder follows from the layout, not from "commondir", which a command may have written.
    const Path common = own.parent().parent();
    const auto is_repository = [&](const Path& folder) {
        return host.files->info(folder / "objects").kind == FileKind::directory &&
               host.files->info(folder / "HEAD").kind == FileKind::file;
    };
    if (own.parent().name() == "worktrees" && read_pointer(host, own / "gitdir") == project / ".git" &&
        is_repository(common)) {
        return LinkedGitFolder{common, own, written};
    }
    if (configured_worktree(host, own) == project && is_repository(own))
        return LinkedGitFolder{own, own, written};
    return std::nullopt;
}

std::vector<Path> git_control_paths(const Host& host, const Path& git_folder, const Path& project) {
    ControlPaths control(host);
    control.add_git_folder(git_folder, project);
    for (const Path& file : global_configs(host)) control.add_config(file, project, 0);
    return std::move(control.paths);
}

}  // namespace agentbox
