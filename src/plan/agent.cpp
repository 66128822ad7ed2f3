// The user's own settings and instructions for an agent. They travel one way: the sandbox reads them or gets
// a copy, and nothing that it writes goes back.

#include "plan/agent.hpp"

#include "core/base/error.hpp"
#include "git/keys.hpp"
#include "plan/agent_settings.hpp"
#include "plan/lasting_home.hpp"
#include "plan/secret_files.hpp"
#include "sys/text.hpp"
#include "sys/tokens.hpp"

namespace agentbox {
namespace {

constexpr size_t most_shown = 1000;
/// In each shown folder. A skill has far fewer, and a catalogue of plugins would delay each start.
constexpr size_t most_searched_for_tokens = 200;

/// A file of the user's, and where the agent looks for it inside.
struct Match {
    Resolved found;
    Path place;
};

class UserFiles {
public:
    explicit UserFiles(Draft& draft) : draft_(draft), agent_(draft.policy.agent) {}

    void show(const std::string& pattern) {
        for (const auto& [found, place] : matches(pattern)) {
            if (++shown_ > most_shown)
                fail("agent.show matches more than {} paths, at {}; move some away", most_shown, pattern);
            if (!draft_.is_granted(found.path)) show_without_secrets(found, place);
            // Settings name their hooks by the host's paths.
            draft_.link(on_host(place.rebased(draft_.home_inside, draft_.host.home)), found.path);
            const Path step = draft_.plan.abilities.has_namespaces
                                  ? place.rebased(draft_.home_inside, Path(shown_from_home))
                                  : found.path;
            draft_.link(step, found.path);
            draft_.link(place, step);
        }
    }

    void copy(const SettingsFile& file) {
        const std::vector<Match> found = matches(file.path);
        for (const auto& [source, place] : found) {
            if (source.info.kind != FileKind::file) continue;
            const auto text = draft_.files.read_large(source.path);
            if (!text)
                fail("cannot read your settings {0}; mend that, or leave them out with --hide {0}",
                     source.path);
            add(file, source.path, *text, place);
        }
        if (found.empty() && !(file.defaults + file.overrides).empty())
            add(file, Path(), "", inside(usual(file.path)));
    }

private:
    Path usual(const std::string& written) const { return draft_.host.expand(written, Path()); }

    Path inside(const Path& path) const {
        const bool is_system = Path("/etc").contains(path) && !Path("/etc").contains(draft_.host.home);
        return is_system ? path : path.rebased(draft_.host.home, draft_.home_inside);
    }

    /// The usual folder or file above `path` that a variable has moved, and where to.
    std::pair<Path, Path> move_of(const Path& path) const {
        for (const auto& [from, to] : agent_.moved) {
            const size_t slash = std::min(to.find('/'), to.size());
            const std::string value = draft_.host.variable(to.substr(1, slash - 1));
            if (value.starts_with('/') && usual(from).contains(path))
                return {usual(from), Path(value + to.substr(slash))};
        }
        const Path top = draft_.host.home.contains(path) ? draft_.host.home : Path();
        return {top, top};
    }

    Path on_host(const Path& path) const {
        const auto [from, to] = move_of(path);
        return path.rebased(from, to);
    }

    /// A repository of dotfiles may be the project. The host runs these files, for every project.
    void protect(const Path& path) {
        const Resolved found = resolve(draft_.files, path.str());
        if (draft_.is_writable(found.path) || draft_.took_workspace_link(found))
            draft_.unwritable.push_back(path);
    }

    std::vector<Match> matches(const std::string& pattern) {
        const auto [from, to] = move_of(usual(pattern));
        const Path moved = usual(pattern).rebased(from, to);
        // What could come to match counts too.
        if (moved.name().find_first_of("*?[") == std::string_view::npos) {
            protect(moved);
        } else {
            protect(moved.parent());
            for (const Path& folder : expand_glob(draft_.files, moved.parent(), to)) protect(folder);
        }
        std::vector<Match> all;
        for (const Path& path : expand_glob(draft_.files, moved, to)) {
            // An agent keeps its own state among the user's, as in skills/.system.
            if (pattern.ends_with("/*") && path.name().starts_with('.')) continue;
            protect(path);
            Resolved found = resolve(draft_.files, path.str());
            if (is_fit_for_agent(draft_, found))
                all.push_back({std::move(found), inside(path.rebased(to, from))});
        }
        return all;
    }

    /// What to show in place of a file that holds a secret. A symlink may give it another `name`.
    std::optional<std::string> masked(const Path& name, const Path& file) const {
        if (draft_.files.info(file).kind != FileKind::file) return std::nullopt;
        if (auto content = mask_content(draft_.files, file, file)) return content;
        if (auto content = mask_content(draft_.files, name, file)) return content;
        const std::string text = draft_.files.read(file).value_or("");
        return holds_known_token(text) ? std::optional(without_tokens(text)) : std::nullopt;
    }

    void show_without_secrets(const Resolved& found, const Path& name) {
        const bool masks = draft_.policy.filesystem.mask_secrets;
        if (auto content = masks ? masked(name, found.path) : std::nullopt) {
            draft_.add_file(found.path, std::move(*content));
            draft_.plan.notices.push_back(
                fmt::format("{0} is shown without its secrets; to show them, add --ro {0}", found.path));
            return;
        }
        show_for_agent(draft_, found, "agent.show");
        if (masks && found.is_folder()) mask_secrets_in(found.path);
    }

    /// Nearest the top first.
    std::vector<Path> first_files_of(const Survey& survey) const {
        std::vector<Path> files;
        for (const Path& folder : survey.folders) {
            for (const DirEntry& entry : draft_.files.list(folder)) {
                if (files.size() == most_searched_for_tokens) return files;
                if (entry.kind == FileKind::file) files.push_back(folder / entry.name);
            }
        }
        return files;
    }

    void mask_secrets_in(const Path& folder) {
        const Survey survey = draft_.take_survey(folder);
        draft_.hidden.insert(draft_.hidden.end(), survey.closed.begin(), survey.closed.end());
        std::vector<Path> names = survey.secrets;
        std::ranges::move(first_files_of(survey), std::back_inserter(names));
        for (const Path& name : names) {
            const Path file = resolve(draft_.files, name.str()).path;
            if (!folder.contains(file) || draft_.is_granted(file) || draft_.mask_contents.contains(file))
                continue;
            if (auto content = masked(name, file)) {
                draft_.hidden.push_back(file);
                draft_.mask_contents[file] = std::move(*content);
            }
        }
        for (const Path& path : survey.notable) {
            // A plugin is often a clone, whose address may hold a token. Its logs repeat the address.
            if (path.name() == ".git" &&
                git::holds_credentials(draft_.files.read(path / "config").value_or("")))
                draft_.hidden.push_back(path);
        }
    }

    void add(const SettingsFile& file, const Path& source, const std::string& text, const Path& place) {
        CopiedSettings copy;
        try {
            copy = copy_settings(file, source.str(), text, draft_.policy.filesystem.mask_secrets);
        } catch (const Error& error) {
            fail("{}; mend it, or leave it out with --hide {}", error.what(), source);
        }
        if (!copy.secrets.empty()) {
            draft_.plan.notices.push_back(
                fmt::format("the copy of {} lacks what may be secret: {}; see --secret", source,
                            fmt::join(copy.secrets, ", ")));
        }
        if (!draft_.home_inside.contains(place) && !draft_.plan.abilities.has_namespaces)
            fail("{} needs mounts, and process isolation has none; use --isolation namespace", file.path);
        draft_.add_file(place, std::move(copy.text)).access.write = draft_.home_inside.contains(place);
    }

    Draft& draft_;
    const AgentPolicy& agent_;
    size_t shown_ = 0;
};

/// Init makes files only where nothing is yet. In a lasting HOME the supervisor writes them.
void move_files_to_lasting_home(Draft& draft) {
    std::erase_if(draft.plan.mounts, [&](const Mount& mount) {
        if (mount.kind != MountKind::file) return false;
        for (const Path& home : {draft.home_inside, Path(inside::home)}) {
            if (!home.contains(mount.target)) continue;
            draft.plan.home_files[mount.target.rebased(home, lasting_home(draft.policy, draft.host))] =
                mount.content;
            return true;
        }
        return false;
    });
}

}  // namespace

bool is_fit_for_agent(const Draft& draft, const Resolved& found) {
    return (found.is_folder() || found.info.kind == FileKind::file) && !is_kernel_path(found.path) &&
           (found.info.mode & S_ISVTX) == 0 && !is_system_folder(found.path) &&
           !draft.sensitive.objection_to_all_of(found.path) && !draft.sensitive.is_own_state(found.path) &&
           !draft.is_redirected(found) &&
           !any_of(draft.hidden, [&](const Path& hidden) { return hidden.contains(found.path); });
}

void show_for_agent(Draft& draft, const Resolved& found, std::string_view reason) {
    if (draft.is_shown(found.path)) return;
    Mount& mount = draft.show(found, reason);
    // A root caller's files may be closed to others.
    if (found.info.owner.uid == draft.host.caller.uid && draft.sensitive.homes.front().contains(found.path))
        mount.act_as = draft.acting_owner(found.info);
}

void plan_agent(Draft& draft) {
    show_agent_programs(draft);
    UserFiles files(draft);
    for (const SettingsFile& file : draft.policy.agent.settings) files.copy(file);
    for (const std::string& pattern : draft.policy.agent.show) files.show(pattern);
    if (!draft.policy.filesystem.home.empty()) move_files_to_lasting_home(draft);
}

}  // namespace agentbox
