#include "plan/git.hpp"

#include <set>

#include "core/base/error.hpp"
#include "git/objects.hpp"
#include "plan/resolve.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

class ControlWalk {
public:
    explicit ControlWalk(const Host& host) : host_(host) {}

    void add_git_folder(const Path& folder, const Path& project) {
        for (const char* name : {"commondir", "gitdir", "objects/info/alternates"})
            add(found.others, folder / name);
        add_hooks(folder / "hooks");
        for (const char* name : {"config", "config.worktree"}) {
            add(found.configs, folder / name);
            follow_config(folder / name, project, 0);
        }
        for (const char* name : {"worktrees", "modules"}) {
            if (host_.files->is_closed(folder / name)) add(found.others, folder / name);
        }
    }

    void follow_config(const Path& file, const Path& project, int depth) {
        if (!configs_read_.insert(file).second) return;
        for (const git::Setting& setting : read_git_config(host_, file).settings) {
            if (setting.key.is("core.hookspath")) {
                add_hooks(host_.expand(setting.text(), project));
            } else if (setting.is_include()) {
                const Path included = host_.expand(setting.text(), file.parent());
                add(found.others, included);
                if (depth < deepest_git_include) follow_config(included, project, depth + 1);
            }
        }
    }

    GitControlPaths found;

private:
    /// The repository is untrusted, and could be shaped to keep us walking.
    void spend(const Path& near) {
        constexpr int most_steps = 20'000;
        if (++steps_ > most_steps)
            fail("git's hooks and configuration are too many to protect, near {}; inspect it", near);
    }

    void add(std::vector<Path>& paths, const Path& path) {
        spend(path);
        paths.push_back(path);
    }

    void add_hooks(const Path& hooks) {
        add(found.hook_folders, hooks);
        // A hook is often a symlink to a script in the project.
        for (const DirEntry& hook : host_.files->list(hooks)) {
            if (hook.kind == FileKind::symlink) add(found.others, hooks / hook.name);
        }
    }

    const Host& host_;
    std::set<Path> configs_read_;
    int steps_ = 0;
};

}  // namespace

git::Config read_git_config(const Host& host, const Path& file) {
    return git::Config(host.files->read_large(resolve(*host.files, file.str()).path).value_or(""));
}

std::vector<Path> global_git_configs(const Host& host) {
    const std::string chosen = host.variable("GIT_CONFIG_GLOBAL");
    if (chosen.starts_with('/')) return {Path(chosen)};
    return {host.own.config.parent() / "git/config", host.home / ".gitconfig"};
}

std::optional<Repository> repository_at(const Host& host, const Path& top) {
    constexpr std::string_view mark = "gitdir:";
    const FileView& files = *host.files;
    Resolved folder = resolve(files, ".git", top);
    if (folder.info.kind == FileKind::file) {
        const std::string text = files.read(folder.path).value_or("");
        if (!text.starts_with(mark)) return std::nullopt;
        folder = resolve(files, trim(std::string_view(text).substr(mark.size())), top);
    }
    if (!folder.is_folder() || files.info(folder.path / "HEAD").kind == FileKind::missing)
        return std::nullopt;
    // The common folder follows from the layout, not from "commondir", which a command may have written.
    const bool is_linked = folder.path.parent().name() == "worktrees" && folder.path.parent() != top &&
                           files.info(folder.path / "commondir").kind == FileKind::file;
    const Path common = is_linked ? folder.path.parent().parent() : folder.path;
    if (files.info(common / "objects").kind == FileKind::missing ||
        files.info(common / "HEAD").kind == FileKind::missing) {
        return std::nullopt;
    }
    return Repository{top, folder.path, common};
}

std::optional<Path> claimed_working_tree(const Host& host, const Path& git_folder) {
    if (const auto text = host.files->read(git_folder / "gitdir"))
        return resolve(*host.files, (git_folder / trim(*text)).parent().str()).path;
    const git::Config config = read_git_config(host, git_folder / "config");
    const git::Setting* worktree = config.find("core.worktree");
    return worktree != nullptr ? std::optional(resolve(*host.files, worktree->text(), git_folder).path)
                               : std::nullopt;
}

size_t id_length_of(const Host& host, const Repository& repository) {
    const git::Config config = read_git_config(host, repository.common / "config");
    const git::Setting* format = config.find("extensions.objectformat");
    return format != nullptr && format->text() == "sha256" ? git::sha256_length : git::sha1_length;
}

std::string git_pattern_for(std::string_view path) {
    std::string pattern;
    for (const char c : path) {
        if (c == '*' || c == '?' || c == '[' || c == '\\') pattern += '\\';
        pattern += static_cast<unsigned char>(c) <= ' ' ? '?' : c;
    }
    return pattern;
}

bool looks_like_git_folder(const FileView& files, const Path& folder) {
    const auto holds = [&](std::string_view name) {
        return files.info(folder / name).kind != FileKind::missing;
    };
    return holds("HEAD") && (holds("objects") || holds("commondir"));
}

std::vector<Path> git_folders_in(const FileView& files, const Path& git_folder) {
    constexpr size_t most_folders = 4000;
    std::vector<Path> found{git_folder};
    std::vector<Path> holders{git_folder / "worktrees", git_folder / "modules"};
    for (size_t next = 0; next < holders.size(); ++next) {
        for (const DirEntry& entry : files.list(holders[next])) {
            if (entry.kind != FileKind::directory) continue;
            if (holders.size() > most_folders * 2)
                fail("git's folders are too many to protect, near {}; inspect it", git_folder);
            const Path folder = holders[next] / entry.name;
            const auto holds = [&](std::string_view name) {
                return files.info(folder / name).kind != FileKind::missing;
            };
            if (holds("HEAD") || holds("config") || files.is_closed(folder)) {
                found.push_back(folder);
                holders.insert(holders.end(), {folder / "worktrees", folder / "modules"});
            } else {
                holders.push_back(folder);  // a submodule's name may hold slashes
            }
        }
    }
    return found;
}

std::vector<Path> git_config_files(const Host& host, const Path& git_folder) {
    std::vector<Path> configs;
    for (const Path& folder : git_folders_in(*host.files, git_folder))
        configs.insert(configs.end(), {folder / "config", folder / "config.worktree"});
    return configs;
}

std::vector<Path> GitControlPaths::all() const {
    std::vector<Path> paths = configs;
    paths.insert(paths.end(), hook_folders.begin(), hook_folders.end());
    paths.insert(paths.end(), others.begin(), others.end());
    return paths;
}

GitControlPaths git_control_paths(const Host& host, const Path& git_folder, const Path& project) {
    ControlWalk walk(host);
    for (const Path& folder : git_folders_in(*host.files, git_folder)) {
        const bool is_submodule = folder != git_folder && folder.parent().name() != "worktrees";
        const auto worktree = is_submodule ? claimed_working_tree(host, folder) : std::nullopt;
        if (worktree) walk.found.others.push_back(*worktree / ".git");
        walk.add_git_folder(folder, is_submodule ? worktree.value_or(folder) : project);
    }
    walk.follow_config(Path("/etc/gitconfig"), project, 0);
    for (const Path& file : global_git_configs(host)) walk.follow_config(file, project, 0);
    return std::move(walk.found);
}

}  // namespace agentbox
