// The toolchains that the caller's PATH and variables, or the project, lead to: read-only and without their
// credential files.

#include "plan/caches.hpp"
#include "plan/interpreters.hpp"
#include "plan/system_files.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

using namespace ecosystems;

constexpr std::string_view environment_mark = "pyvenv.cfg";
// A folder that holds one of these is an installation and nothing else, so all of it is shown.
constexpr std::string_view installation_marks[] = {environment_mark, "conda-meta", "jmods", "go.env",
                                                   "lib/jvm.cfg"};
// Any other folder above a bin/ may be a project, and shows only these.
constexpr std::string_view prefix_parts[] = {"lib", "lib64", "libexec", "include", "share"};
constexpr std::string_view credential_names[] = {".npmrc",   "npmrc",        ".condarc", "condarc",
                                                 "pip.conf", "credentials*", "auth.json"};
// Where a version manager records the addresses that it, its plugins and its tools came from.
constexpr std::string_view clone_settings[] = {".git/config", "plugins/*/.git/config",
                                               "repository/.git/config"};
constexpr std::string_view tool_records[] = {"installs/.mise*", "installs/*/.mise*"};

class Toolchains {
public:
    Toolchains(Draft& draft, Project& project)
        : draft_(draft), project_(project), home_(draft.sensitive.homes.front()) {}

    void add_path_entry(const Path& entry) {
        if (contains(seen_, entry)) return;
        seen_.push_back(entry);
        const Resolved folder = resolve(draft_.files, entry.str());
        if (!folder.is_folder() || is_redirected(folder)) return;
        add_programs(entry, folder);
        // Installers put a symlink here and the program elsewhere.
        if (entry == draft_.host.home / ".local/bin" || entry == draft_.host.home / "bin" ||
            entry == Path("/usr/local/bin")) {
            add_linked_programs(folder.path);
        }
    }

    void add_installations(const EcosystemFile& file) {
        const bool is_used = project_.uses(file);
        const auto is_set = [&](std::string_view name) {
            return draft_.host.environment.contains(std::string(name));
        };
        if (!is_used && !any_of(split(file.given_by, ' '), is_set)) return;
        const Ecosystem& ecosystem = project_.ecosystem(file);
        UserSettings settings(draft_, project_, ecosystem);
        for (const Installation& installation : ecosystem.installations) {
            if (installation.given_by.empty() ? is_used : is_set(installation.given_by))
                add_installation(installation, settings);
        }
    }

    /// Last, since a virtual environment that is shown by now has an interpreter too.
    void add_interpreters(const EcosystemFile& file) {
        if (!project_.uses(file) &&
            (environments_.empty() || !contains(split(file.markers, ' '), environment_mark)))
            return;
        for (const PointedInterpreter& interpreter :
             find_interpreters(draft_, project_, project_.ecosystem(file), environments_)) {
            for (const Path& part : interpreter.parts) add(part);
            for (const auto& [name, real] : interpreter.links) draft_.link(name, real);
            for (const Path& path : interpreter.hidden) draft_.hidden.push_back(path);
            draft_.link_from_home(interpreter.prefix, interpreter.prefix);
        }
    }

private:
    bool is_redirected(const Resolved& found) const {
        return project_.has_a_say_in(found) && !project_.holds(found.path);
    }

    void add_installation(const Installation& installation, UserSettings& settings) {
        const bool is_given = !installation.given_by.empty();
        const auto folder =
            settings.first_path(is_given ? Words{'$' + installation.given_by} : installation.folder);
        if (!folder || !resolve(draft_.files, (*folder / installation.holds).str()).exists()) return;
        const bool is_the_projects = draft_.workspace && project_.holds(*folder);
        if (!is_the_projects && !add(*folder)) return;
        const std::string& variable = is_given ? installation.given_by : installation.variable;
        if (!variable.empty()) draft_.tool_environment[variable] = folder->str();
        if (!is_the_projects && !installation.folder.empty())
            link_into_home(std::string_view(installation.folder.back()).substr(2), *folder);
    }

    void add_programs(const Path& known_as, const Resolved& folder) {
        if (draft_.is_shown(folder.path)) {
            draft_.link(known_as, folder.path);
            return;
        }
        if (!add_manager(known_as) && !add_manager(folder.path)) {
            const Path prefix = folder.path.parent();
            const bool is_shims = folder.path.name() == "shims" &&
                                  draft_.files.info(prefix / "versions").kind == FileKind::directory;
            const bool shown_whole =
                is_shims ? add(prefix) : folder.path.name().ends_with("bin") && add_prefix(prefix);
            if (!shown_whole && add(folder.path)) draft_.link_from_home(known_as, folder.path);
        }
        if (draft_.is_shown(folder.path)) draft_.link(known_as, folder.path);
    }

    /// The manager may be another account's, as under sudo or a changed HOME. Returns whether there is one.
    bool add_manager(const Path& folder) {
        const std::string text = folder.str() + '/';
        for (const EcosystemFile& file : ecosystem_files()) {
            for (const std::string_view on_path : split(file.on_path, ' ')) {
                const size_t at = text.find(fmt::format("/{}/", on_path));
                if (at == std::string::npos) continue;
                const Path home(text.substr(0, at));
                if (contains(managers_seen_, home / on_path)) return true;
                managers_seen_.push_back(home / on_path);
                const auto& managers = project_.ecosystem(file).managers;
                for (const std::string& part :
                     std::ranges::find(managers, on_path, &Manager::on_path)->needs) {
                    if (add(home / part)) link_into_home(part, home / part);
                }
                return true;
            }
        }
        return false;
    }

    void link_into_home(std::string_view name, const Path& known_as) {
        draft_.link(draft_.home_inside / name, resolve(draft_.files, known_as.str()).path);
    }

    /// Returns whether the whole prefix was shown.
    bool add_prefix(const Path& prefix) {
        if (draft_.sensitive.covers_a_home(prefix) || prefix == home_ / ".local") return false;
        const auto is_present = [&](std::string_view name) {
            return draft_.files.info(prefix / name).kind != FileKind::missing;
        };
        if (prefix.parent() == Path("/opt") || any_of(installation_marks, is_present)) return add(prefix);
        for (const std::string_view part : prefix_parts) {
            if (draft_.files.info(prefix / part).kind == FileKind::directory) add(prefix / part);
        }
        return false;
    }

    void add_linked_programs(const Path& folder) {
        for (const DirEntry& entry : project_.finder().list(folder)) {
            if (entry.kind != FileKind::symlink) continue;
            const Path first_hop = folder / draft_.files.link_target(folder / entry.name);
            if (draft_.is_shown(first_hop)) continue;
            const Resolved program = resolve(draft_.files, entry.name, folder);
            if (program.info.kind != FileKind::file || (program.info.mode & S_IXUSR) == 0) continue;
            if (is_redirected(program) || draft_.is_shown(program.path)) continue;
            const Path parent = program.path.parent();
            if (parent.name() != "bin" || !add_prefix(parent.parent())) add(program.path);
            if (draft_.is_shown(program.path)) draft_.link(first_hop, program.path);
        }
    }

    bool add(const Path& known_as) {
        const Resolved found = resolve(draft_.files, known_as.str());
        if (!draft_.policy.filesystem.toolchains || !may_show_unasked(draft_, project_, found)) return false;
        if (!draft_.is_shown(found.path)) {
            Mount& mount = draft_.show(found, "a toolchain on PATH");
            mount.optional = true;  // under sudo it may lie in a home that init cannot enter
            // A root caller's tools may be closed to others, by a umask of 077.
            if (found.info.owner.uid == draft_.host.caller.uid && (found.info.mode & S_IROTH) == 0 &&
                home_.contains(found.path)) {
                mount.act_as = draft_.acting_owner(found.info);
            }
            look_into(found.path);
        }
        draft_.link(known_as, found.path);
        return true;
    }

    /// Hides its credential files, and notes a virtual environment.
    void look_into(const Path& top) {
        Finder& finder = project_.finder();
        const auto look_at_files = [&](const Path& folder) {
            for (const DirEntry& entry : finder.list(folder)) {
                if (entry.kind != FileKind::file) continue;
                if (entry.name == environment_mark) environments_.push_back(folder);
                if (is_secret_file_name(entry.name) || matches_any(credential_names, entry.name))
                    draft_.hidden.push_back(resolve(draft_.files, (folder / entry.name).str()).path);
            }
        };
        look_at_files(top);
        for (const Path& folder : finder.find(top, "etc")) look_at_files(folder);
        hide_addresses(top);
    }

    void hide_addresses(const Path& top) {
        Finder& finder = project_.finder();
        for (const std::string_view pattern : clone_settings) {
            for (const Path& file : finder.find(top, pattern)) {
                // Its logs repeat the address.
                if (may_hold_credential(read_text(draft_.files, file)))
                    draft_.hidden.push_back(file.parent());
            }
        }
        for (const std::string_view pattern : tool_records) {
            for (const Path& file : finder.find(top, pattern)) {
                const std::string text = read_text(draft_.files, file);
                if (without_secret_url_parts(text) != text) draft_.hidden.push_back(file);
            }
        }
        for (const Path& folder : finder.find(top, "installs/../downloads")) {
            if (draft_.files.info(folder).kind == FileKind::directory) draft_.hidden.push_back(folder);
        }
    }

    Draft& draft_;
    Project& project_;
    const Path home_;
    std::vector<Path> environments_;
    std::vector<Path> seen_;
    std::vector<Path> managers_seen_;
};

void show_toolchains(Draft& draft, Project& project) {
    Toolchains toolchains(draft, project);
    for (const EcosystemFile& file : ecosystem_files()) toolchains.add_installations(file);
    const std::string path = draft.host.variable("PATH");
    for (const std::string_view entry : split(path, ':')) {
        if (entry.starts_with('/')) toolchains.add_path_entry(Path(entry));
    }
    if (!draft.policy.filesystem.toolchains) return;
    for (const EcosystemFile& file : ecosystem_files()) toolchains.add_interpreters(file);
}

}  // namespace

void plan_toolchains(Draft& draft) {
    Project project(draft);
    // Under another root the host's programs would miss the libraries that they were built for.
    if (!draft.root) show_toolchains(draft, project);
    plan_caches(draft, project);
}

}  // namespace agentbox
