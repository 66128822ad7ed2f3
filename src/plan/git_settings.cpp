// The caller's git configuration, copied into the sandbox without its credentials.
//
// Conditional includes stay conditional, so that git inside decides on them exactly as it does outside.

#include "git/keys.hpp"
#include "plan/draft.hpp"
#include "plan/git.hpp"
#include "plan/ssh_places.hpp"
#include "plan/tracked.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

using Settings = std::vector<git::Setting>;

constexpr size_t most_copies = 256;
constexpr std::string_view keys_of_files[] = {"core.excludesfile", "core.attributesfile",
                                              "commit.template",   "blame.ignorerevsfile",
                                              "mailmap.file",      "diff.orderfile"};
constexpr std::string_view keys_of_folders[] = {"core.hookspath", "init.templatedir"};
// The first names other projects, and the second a daemon that does not run inside.
constexpr std::string_view keys_left_out[] = {"maintenance.repo", "core.fsmonitor"};

git::Setting make_setting(std::string section, std::string name, std::string value) {
    return {{std::move(section), std::nullopt, std::move(name)}, std::move(value)};
}

git::Setting make_include(const std::string& condition, const Path& file) {
    return {{"includeif", condition, "path"}, file.str()};
}

bool is_one_of(const git::Key& key, const auto& keys) {
    return any_of(keys, [&](std::string_view dotted) { return key.is(dotted); });
}

class GitSettings {
public:
    explicit GitSettings(Draft& draft)
        : draft_(draft),
          host_(draft.host),
          folder_(draft.plan.host_scratch ? *draft.plan.host_scratch / "git" : Path(inside::git_settings)) {
        find_masks();
    }

    void plan() {
        Settings system;
        // Root's files have another owner inside, which git would take as a reason to read each of them
        // again.
        if (host_.caller.uid == 0) system.push_back(make_setting("core", "checkstat", "minimal"));
        for (const auto& [name, file] :
             {std::pair("excludesfile", "ignore"), {"attributesfile", "attributes"}}) {
            const Path usual = host_.own.config.parent() / "git" / file;
            if (!masks_.empty() || read(usual)) add(system, make_setting("core", name, usual.str()));
        }
        const bool may_mask_later = draft_.plan.workspace.repository &&
                                    draft_.plan.abilities.has_namespaces &&
                                    draft_.policy.filesystem.mask_secrets;
        if (!masks_.empty() || may_mask_later) add_mask_filter(system);
        const std::string chosen = host_.variable("GIT_CONFIG_SYSTEM");
        if (host_.variable("GIT_CONFIG_NOSYSTEM").empty())
            add_file(system, Path(chosen.starts_with('/') ? chosen : "/etc/gitconfig"), 0);

        // A lasting HOME is the user's to fill, and what it holds then wins.
        Settings global;
        const Path place = draft_.home_inside / ".gitconfig";
        for (const Path& file : global_git_configs(host_))
            add_file(is_free(place) ? global : system, file, 0);
        if (draft_.policy.ssh.sign)
            (global.empty() ? system : global)
                .push_back(make_setting("include", "path", inside::signing_settings));
        draft_.add_file(draft_.plan.host_scratch.value_or(Path("/etc")) / "gitconfig", git::format(system));
        if (!global.empty()) draft_.add_file(place, git::format(global)).access.write = true;

        // A mask that comes during the run is named in a file that is laid over this one.
        if (const auto attributes = read(Path("/etc/gitattributes"));
            may_mask_later || (attributes && draft_.plan.abilities.has_namespaces))
            draft_.add_file(Path("/etc/gitattributes"), attributes.value_or(""));
        if (const auto& repository = draft_.plan.workspace.repository) add_files_named_by(*repository);
    }

private:
    /// To git, a masked file looks like the user's own, changed or new.
    void find_masks() {
        if (!draft_.project || !draft_.plan.abilities.has_namespaces) return;
        for (const Path& path : draft_.hidden) {
            const auto repository = repository_holding(host_, path, *draft_.project);
            if (!repository || repository->common.contains(path)) continue;
            const std::string pattern = git_pattern_for(path.below(repository->top));
            masks_[repository->git_folder].push_back(pattern);
            if (draft_.has_workspace_alias() && draft_.workspace->contains(repository->git_folder))
                masks_[repository->git_folder.rebased(*draft_.workspace, Path(inside::workspace))].push_back(
                    pattern);
        }
    }

    /// Whatever git is told to store for a masked file, it gets the version that it has already, or fails.
    static void add_mask_filter(Settings& settings) {
        const auto set = [&](const char* name, const char* value) {
            settings.push_back({{"filter", "agentbox", name}, value});
        };
        set("clean",
            "git cat-file blob :%f 2>/dev/null || { echo agentbox: %f is masked, and cannot be stored"
            "\\; to show it, add --ro %f >&2; exit 1; }");
        set("smudge", "cat");
        set("required", "true");
    }

    bool is_free(const Path& place) const {
        const bool is_lasting = draft_.home_inside.contains(place) && !draft_.policy.filesystem.home.empty();
        const bool has_no_place = draft_.plan.host_scratch && !draft_.plan.host_scratch->contains(place);
        return !is_lasting && !has_no_place && !any_of(draft_.plan.mounts, [&](const Mount& mount) {
            const bool gives_way = mount.kind == MountKind::symlink && !draft_.home_inside.contains(place);
            return mount.target.contains(place) && mount.kind != MountKind::scratch && !gives_way;
        });
    }

    bool is_secret(const Path& real) const {
        return draft_.sensitive.objection_to_all_of(real) || draft_.sensitive.is_own_state(real) ||
               is_secret_file_name(real.name()) ||
               any_of(draft_.hidden, [&](const Path& hidden) { return hidden.contains(real); });
    }

    std::optional<std::string> read(const Path& file) const {
        const Resolved found = resolve(draft_.files, file.str());
        if (found.info.kind != FileKind::file || is_secret(found.path) || draft_.is_redirected(found))
            return std::nullopt;
        return draft_.files.read(found.path);
    }

    Path copy(std::string content) {
        Path place = folder_ / std::to_string(++copies_);
        draft_.add_file(place, std::move(content));
        return place;
    }

    void add_file(Settings& settings, const Path& file, int depth) {
        if (depth > deepest_git_include || ++files_read_ > most_copies) return;
        for (const git::Setting& setting : git::Config(read(file).value_or("")).settings) {
            if (setting.key.is("include.path")) {
                add_file(settings, host_.expand(setting.text(), file.parent()), depth + 1);
            } else if (setting.is_include()) {
                add_conditional(settings, setting, file, depth);
            } else if (auto clean = git::without_credentials(setting);
                       clean && !is_one_of(setting.key, keys_left_out)) {
                add(settings, std::move(*clean));
            }
        }
    }

    void add_conditional(Settings& settings, const git::Setting& include, const Path& file, int depth) {
        const std::vector<std::string> conditions = translate(include.key.subsection.value_or(""), file);
        Settings included;
        if (!conditions.empty()) add_file(included, host_.expand(include.text(), file.parent()), depth + 1);
        if (included.empty()) return;
        const Path place = copy(git::format(included));
        for (const std::string& condition : conditions) settings.push_back(make_include(condition, place));
    }

    /// The conditions that mean the same inside. None for a folder that has nothing to do with this run.
    std::vector<std::string> translate(const std::string& condition, const Path& file) const {
        if (!condition.starts_with("gitdir")) return {git::without_url_credentials(condition)};
        const std::string kind = condition.substr(0, condition.find(':') + 1);
        std::string pattern = condition.substr(kind.size());
        if (pattern.starts_with("~/")) pattern.replace(0, 1, draft_.sensitive.homes.front().str());
        if (pattern.starts_with("./"))
            pattern.replace(0, 1, resolve(draft_.files, file.str()).path.parent().str());
        if (!pattern.starts_with('/')) return {condition};

        const size_t literal_end = pattern.rfind('/', pattern.find_first_of("*?[\\"));
        const std::string rest = pattern.substr(literal_end);
        Path folder(pattern.substr(0, literal_end));
        // Git also tries the path by which the caller came, and inside there is only the real one.
        if (folder.contains(Path(host_.variable("PWD")))) folder = resolve(draft_.files, folder.str()).path;
        const auto holds = [&](const Path& outer, const Path& inner) {
            return kind == "gitdir/i:" ? Path(lower_case(outer.str())).contains(Path(lower_case(inner.str())))
                                       : outer.contains(inner);
        };
        if (!any_of(draft_.granted,
                    [&](const Path& shown) { return holds(shown, folder) || holds(folder, shown); }))
            return {};

        std::vector<std::string> conditions{kind + (folder.is_root() ? "" : folder.str()) + rest};
        if (!draft_.workspace || !draft_.has_workspace_alias()) return conditions;
        if (draft_.workspace->contains(folder)) {
            conditions.push_back(kind + folder.rebased(*draft_.workspace, Path(inside::workspace)).str() +
                                 rest);
        } else if (holds(folder, *draft_.workspace) && (rest == "/" || rest == "/**")) {
            conditions.push_back(kind + inside::workspace + '/');
        }
        return conditions;
    }

    void add(Settings& settings, git::Setting setting) {
        const std::string value = setting.text();
        const bool names_host_path = value.starts_with('/') || value.starts_with("~/");
        const Path path = host_.expand(value, {});
        if (names_host_path && is_one_of(setting.key, keys_of_folders))
            setting.value = show_folder(path).str();
        if (!names_host_path || !is_one_of(setting.key, keys_of_files))
            return settings.push_back(std::move(setting));

        const std::optional<std::string> content = read(path);
        if (content) setting.value = copy(*content).str();
        const bool is_ignore = setting.key.is("core.excludesfile");
        const bool takes_masks = is_ignore || setting.key.is("core.attributesfile");
        if (content || !takes_masks) settings.push_back(setting);
        if (!takes_masks) return;
        for (const auto& [git_folder, patterns] : masks_) {
            std::string lines = content.value_or("") + '\n';
            for (const std::string& pattern : patterns)
                lines +=
                    is_ignore ? fmt::format("/{}\n", pattern) : fmt::format("/{} filter=agentbox\n", pattern);
            setting.value = copy(lines).str();
            settings.push_back(
                make_include("gitdir:" + git_pattern_for(git_folder.str()), copy(git::format({setting}))));
        }
    }

    Path show_folder(const Path& known_as) {
        const Resolved found = resolve(draft_.files, known_as.str());
        if (!found.is_folder() || is_secret(found.path) || draft_.is_redirected(found) ||
            is_kernel_path(found.path))
            return known_as;
        if (draft_.is_shown(found.path)) return found.path;
        Mount& mount = draft_.show(found, "git's hooks and templates");
        mount.optional = true;
        if ((found.info.mode & S_IROTH) == 0) mount.act_as = draft_.acting_owner(found.info);
        return found.path;
    }

    /// The repository's configuration is hostile, so only files that are plainly git's come along, and of an
    /// include only what tells nothing of another project. Each goes where git will look for it.
    void add_files_named_by(const Repository& repository) {
        for (const git::Setting& setting : read_git_config(host_, repository.common / "config").settings) {
            if (!setting.is_include() && !is_one_of(setting.key, keys_of_files)) continue;
            const Path file =
                host_.expand(setting.text(), setting.is_include() ? repository.common : repository.top);
            const Path place =
                setting.text().starts_with("~/") ? file.rebased(host_.home, draft_.home_inside) : file;
            const Path real = resolve(draft_.files, file.str()).path;
            const auto content = read(file);
            if (!content || !is_free(place) || ++files_read_ > most_copies ||
                real.str().find(".git/") != std::string::npos)
                continue;
            if (!setting.is_include()) {
                if (matches_any(std::array{"*ignore*", "*exclude*", "*attributes*", "*gitmessage*"},
                                real.name()))
                    draft_.add_file(place, *content);
                continue;
            }
            Settings included;
            for (const git::Setting& one : git::Config(*content).settings) {
                const auto clean = git::without_credentials(one);
                const bool is_of_a_project =
                    contains(std::array{"remote", "branch", "submodule"}, one.key.section);
                if (clean && git::is_gits_own(one.key) && !is_of_a_project && !one.is_include())
                    included.push_back(*clean);
            }
            if (!included.empty()) draft_.add_file(place, git::format(included));
        }
    }

    Draft& draft_;
    const Host& host_;
    const Path folder_;
    std::map<Path, std::vector<std::string>> masks_;  ///< patterns, by git folder inside
    size_t copies_ = 0;
    size_t files_read_ = 0;
};

}  // namespace

void plan_git_settings(Draft& draft) {
    GitSettings(draft).plan();
}

}  // namespace agentbox
