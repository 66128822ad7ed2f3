// The toolchains on the caller's PATH, read-only and without their credential files.

#include <array>

#include "plan/draft.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

/// A version manager's shims need more than their own folder. Paths are under the home folder.
struct Manager {
    std::string_view on_path;
    std::array<std::string_view, 5> needs;
};

constexpr Manager managers[] = {
    {".pyenv", {".pyenv"}},
    {".rbenv", {".rbenv"}},
    {".nodenv", {".nodenv"}},
    {".goenv", {".goenv"}},
    {".nvm", {".nvm"}},
    {".volta", {".volta"}},
    {".asdf", {".asdf", ".tool-versions"}},
    {".sdkman", {".sdkman/candidates"}},
    {".ghcup", {".ghcup"}},
    {".elan", {".elan"}},
    {".cargo", {".cargo/bin", ".rustup"}},
    {".local/share/mise", {".local/share/mise"}},
    {".local/bin",
     {".local/bin", ".local/lib", ".local/pipx/venvs", ".local/share/pipx/venvs", ".local/share/uv/python"}},
};

// A folder that holds one of these is an installation and nothing else, so all of it is shown.
constexpr std::string_view installation_marks[] = {"pyvenv.cfg", "conda-meta", "jmods", "go.env",
                                                   "lib/jvm.cfg"};
// Any other folder above a bin/ may be a project, and shows only these.
constexpr std::string_view prefix_parts[] = {"lib", "lib64", "libexec", "include", "share"};
constexpr std::string_view credential_names[] = {".npmrc",   "npmrc",        ".condarc", "condarc",
                                                 "pip.conf", "credentials*", "auth.json"};

class Toolchains {
public:
    explicit Toolchains(Draft& draft) : draft_(draft), home_(draft.sensitive.homes.front()) {}

    void add_path_entry(const Path& entry) {
        if (contains(seen_, entry)) return;
        seen_.push_back(entry);
        const Resolved folder = resolve(draft_.files, entry.str());
        if (!folder.is_folder() || draft_.is_redirected(folder)) return;
        add_programs(entry, folder);
        // Installers put a symlink here and the program elsewhere.
        if (entry == draft_.host.home / ".local/bin" || entry == draft_.host.home / "bin" ||
            entry == Path("/usr/local/bin")) {
            add_linked_programs(folder.path);
        }
    }

    /// rustup's proxies find their toolchains through a variable that does not come along.
    void add_rustup_home(const std::string& folder) {
        if (folder.starts_with('/') && add(Path(folder))) link_into_home(".rustup", Path(folder));
    }

private:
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
        for (const Manager& manager : managers) {
            const size_t at = text.find(fmt::format("/{}/", manager.on_path));
            if (at == std::string::npos) continue;
            const Path home(text.substr(0, at));
            if (contains(managers_seen_, home / manager.on_path)) return true;
            managers_seen_.push_back(home / manager.on_path);
            for (const std::string_view part : manager.needs) {
                if (!part.empty() && add(home / part)) link_into_home(part, home / part);
            }
            return true;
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
        for (const DirEntry& entry : draft_.files.list(folder)) {
            if (entry.kind != FileKind::symlink) continue;
            const Path first_hop = folder / draft_.files.link_target(folder / entry.name);
            if (draft_.is_shown(first_hop)) continue;
            const Resolved program = resolve(draft_.files, entry.name, folder);
            if (program.info.kind != FileKind::file || (program.info.mode & S_IXUSR) == 0) continue;
            if (draft_.is_redirected(program) || draft_.is_shown(program.path)) continue;
            const Path parent = program.path.parent();
            if (parent.name() != "bin" || !add_prefix(parent.parent())) add(program.path);
            if (draft_.is_shown(program.path)) draft_.link(first_hop, program.path);
        }
    }

    bool add(const Path& known_as) {
        const Resolved found = resolve(draft_.files, known_as.str());
        if (!may_show(found)) return false;
        if (!draft_.is_shown(found.path)) {
            Mount& mount = draft_.show(found, "a toolchain on PATH");
            mount.optional = true;  // under sudo it may lie in a home that init cannot enter
            // A root caller's tools may be closed to others, by a umask of 077.
            if (found.info.owner.uid == draft_.host.caller.uid && (found.info.mode & S_IROTH) == 0 &&
                home_.contains(found.path)) {
                mount.act_as = draft_.acting_owner(found.info);
            }
            hide_credentials(found.path);
        }
        draft_.link(known_as, found.path);
        return true;
    }

    bool may_show(const Resolved& found) const {
        const SensitivePaths& sensitive = draft_.sensitive;
        if (!found.is_folder() && found.info.kind != FileKind::file) return false;
        const bool is_shared_temporary = (found.info.mode & S_ISVTX) != 0;
        const bool is_kernel = any_of(std::array{"/proc", "/sys", "/dev"},
                                      [&](const char* top) { return Path(top).contains(found.path); });
        if (is_shared_temporary || is_kernel || draft_.is_redirected(found)) return false;
        if (sensitive.objection(found.path) || sensitive.is_own_state(found.path)) return false;
        // The workspace's own mode decides what shows of it, even when that is nothing.
        const Path& workspace = draft_.plan.workspace.host_path;
        if (!sensitive.covers_a_home(workspace) && workspace.contains(found.path)) return false;
        return draft_.policy.filesystem.toolchains;
    }

    void hide_credentials(const Path& top) {
        for (const Path& folder : {top, top / "etc"}) {
            for (const DirEntry& entry : draft_.files.list(folder)) {
                if (entry.kind != FileKind::file) continue;
                if (is_secret_file_name(entry.name) || matches_any(credential_names, entry.name)) {
                    draft_.hidden.push_back(resolve(draft_.files, (folder / entry.name).str()).path);
                }
            }
        }
    }

    Draft& draft_;
    const Path home_;
    std::vector<Path> seen_;
    std::vector<Path> managers_seen_;
};

}  // namespace

void plan_toolchains(Draft& draft) {
    if (draft.root) return;  // they were built for the host's libraries
    Toolchains toolchains(draft);
    toolchains.add_rustup_home(draft.host.variable("RUSTUP_HOME"));
    const std::string path = draft.host.variable("PATH");
    for (const std::string_view entry : split(path, ':')) {
        if (entry.starts_with('/')) toolchains.add_path_entry(Path(entry));
    }
}

}  // namespace agentbox
