#include "plan/private_packages.hpp"

#include <set>

#include "sys/text.hpp"

namespace agentbox::ecosystems {
namespace {

bool covers(const std::set<Path>& tops, const Path& path) {
    for (Path up = path; !up.is_root(); up = up.parent()) {
        if (tops.contains(up)) return true;
    }
    return false;
}

bool has_one_below(const std::set<Path>& paths, const Path& folder) {
    for (auto next = paths.upper_bound(folder); next != paths.end() && next->str().starts_with(folder.str());
         ++next) {
        if (folder.contains(*next)) return true;
    }
    return false;
}

class Sorter {
public:
    Sorter(const Draft& draft, Project& project, UserSettings& settings, const Cache& cache,
           const Path& folder)
        : draft_(draft),
          project_(project),
          finder_(project.finder()),
          settings_(settings),
          cache_(cache),
          folder_(folder) {}

    PrivatePackages sort() {
        for (const Selection& selection : cache_.private_entries) select(selection, private_);
        if (private_.empty()) return {};
        for (const Selection& selection : cache_.public_entries) select(selection, kept_);
        for (const Origins& origins : cache_.origins) read_origins(origins);
        std::erase_if(private_, [&](const Path& path) { return covers(kept_, path); });
        if (private_.empty()) return {};
        for (const Use& use : cache_.uses) read_uses(use);
        keep_granted();
        for (const Path& path : private_) {
            if (!covers(private_, path.parent())) hide(path);
        }
        hide_contents();
        std::erase_if(named_, [&](const Path& path) { return !covers(hidden_, path); });
        PrivatePackages packages{.hidden = {hidden_.begin(), hidden_.end()},
                                 .unlisted = {unlisted_.begin(), unlisted_.end()},
                                 .wanted = {named_.begin(), named_.end()}};
        for (const Path& folder : unlisted_) {
            for (const DirEntry& entry : finder_.list(folder)) {
                if (entry.kind == FileKind::file && !hidden_.contains(folder / entry.name))
                    packages.neighbours.push_back(folder / entry.name);
            }
        }
        return packages;
    }

private:
    std::string as_stored(const std::string& name) const {
        return with_capital_mark(name, cache_.capital_mark);
    }

    /// What matches any of `patterns`, unless each cites something unset.
    std::optional<Regex> any_pattern(const Words& patterns) {
        Words alternatives;
        for (const std::string& pattern : patterns) {
            for (std::string& each : settings_.expand(pattern, Regex::quote))
                alternatives.push_back(std::move(each));
        }
        if (alternatives.empty()) return std::nullopt;
        return std::make_optional<Regex>(fmt::to_string(fmt::join(alternatives, "|")));
    }

    void select(const Selection& selection, std::set<Path>& selected) {
        if (!selection.when.empty() && settings_.values(selection.when).empty()) return;
        const std::optional<Regex> matching = any_pattern(selection.matching);
        const std::optional<Regex> unless = any_pattern(selection.unless);
        if (!matching && !selection.matching.empty()) return;
        for (const std::string& written : selection.paths) {
            for (const std::string& pattern :
                 settings_.expand(written, [&](const std::string& value) { return as_stored(value); })) {
                for (const Path& match : finder_.find(folder_, pattern, selection.skip)) {
                    if (matches_any(selection.except, match.name())) continue;
                    const std::string_view text = matching || unless ? text_of(match) : std::string_view();
                    if ((matching && !matching->occurs_in(text)) || (unless && unless->occurs_in(text)))
                        continue;
                    if (const Path path = match / selection.select; folder_.contains(path))
                        selected.insert(path);
                }
            }
        }
    }

    void read_origins(const Origins& origins) {
        const Regex regex(origins.pattern);
        for (const Path& file : finder_.find(folder_, origins.file)) {
            // Not read_text, since the file need not be text.
            for (const Words& groups : regex.matches(draft_.files.read_large(file).value_or(""))) {
                if (!std::ranges::all_of(groups, is_plain_name)) continue;
                for (const std::string& path : origins.keep)
                    kept_.insert(file.parent() / with_groups(path, groups));
            }
        }
    }

    void read_uses(const Use& use) {
        // A proof holds for the one registry, repository or package in which it was found.
        const size_t star = use.witness.find("*/");
        const size_t cut = star == std::string::npos ? 0 : star + 1;
        std::vector<Path> origins = finder_.find(folder_, use.witness.substr(0, cut));
        std::erase_if(origins, [&](const Path& origin) {
            return !covers(private_, origin) && !has_one_below(private_, origin);
        });
        if (origins.empty()) return;
        for (const Words& groups : project_.search(use.file, Regex(use.pattern))) {
            if (!std::ranges::all_of(groups, is_plain_name)) continue;
            use.witness.empty() ? note_name(use, groups)
                                : try_proof(use, origins, use.witness.substr(cut), groups);
        }
    }

    /// The groups are a dotted name and what follows it. A module of the project itself is built from its
    /// source.
    void note_name(const Use& use, const Words& groups) {
        if (any_of(project_.folders(), [&](const Path& folder) { return contains(groups, folder.name()); }))
            return;
        for (const std::string& written : use.keep) {
            const std::string pattern = replaced(written, "{/}", replaced(groups.front(), ".", "/"));
            for (const Path& path : finder_.find(folder_, with_groups(pattern, groups))) named_.insert(path);
        }
    }

    /// The last group is the checksum.
    void try_proof(const Use& use, const std::vector<Path>& origins, const std::string& way, Words groups) {
        const std::string checksum = groups.back();
        for (std::string& group : groups) group = as_stored(group);
        for (const Path& origin : origins) {
            if (tries_left_ == 0) return;
            --tries_left_;
            for (const Path& witness : finder_.find(origin, with_groups(way, groups))) {
                if (!covers(private_, witness) || text_of(witness).find(checksum) == std::string::npos)
                    continue;
                kept_.insert(witness);
                for (const std::string& pattern : use.keep) {
                    const std::string filled = replaced(with_groups(pattern, groups), "{*}", origin.name());
                    for (const Path& path : finder_.find(folder_, filled)) kept_.insert(path);
                }
            }
        }
    }

    /// Reads each file of the cache once, however often a project cites it.
    const std::string& text_of(const Path& file) {
        const auto [known, is_new] = texts_.try_emplace(file);
        if (is_new) known->second = read_text(draft_.files, file);
        return known->second;
    }

    void keep_granted() {
        for (const auto* grants : {&draft_.policy.filesystem.read, &draft_.policy.filesystem.write}) {
            for (const Grant& grant : *grants) {
                const Path path = resolve(draft_.files, draft_.expand(grant.path).str()).path;
                if (folder_.contains(path)) kept_.insert(path);
            }
        }
    }

    void hide(const Path& path) {
        if (covers(kept_, path)) return;
        if (has_one_below(kept_, path)) {
            for (const DirEntry& entry : finder_.list(path)) hide(path / entry.name);
        } else if (draft_.files.info(path).kind != FileKind::symlink) {
            hidden_.insert(path);
        }
    }

    /// Some caches keep a package's name in one place and its files in another.
    void hide_contents() {
        if (hidden_.empty()) return;
        if (!cache_.digests.empty()) hide_by_digest();
        for (const std::string& pattern : cache_.linked) {
            for (const Path& link : finder_.find(folder_, pattern)) {
                if (!covers(hidden_, link)) continue;
                const Resolved target = resolve(draft_.files, link.name(), link.parent());
                if (target.exists() && folder_.contains(target.path) && !covers(hidden_, target.path))
                    hide(target.path);
            }
        }
        for (const std::string& pattern : cache_.pooled) {
            for (const Path& pool : finder_.find(folder_, pattern)) hide(pool);
        }
    }

    /// Each hidden file is an index entry of npm's cacache, which names its contents by their digest.
    void hide_by_digest() {
        // Yarn 1 has a package's SHA-1 in a folder's name, so that proves nothing.
        const Regex strong_digest("sha512-([A-Za-z0-9+/]{86}==)");
        std::set<std::string> known;
        for (const std::string& name : cache_.lockfiles) {
            for (const Words& groups : project_.search(name, strong_digest)) known.insert(groups[0]);
        }
        // npm files some public packages under a second key, which does not say where they came from.
        for (const Path& entry : kept_) {
            for (const Words& groups : strong_digest.matches(text_of(entry))) known.insert(groups[0]);
        }
        const Regex digest(R"((sha\d+)-([A-Za-z0-9+/]{27,}=*))");
        for (const Path& entry : std::set(hidden_)) {
            std::vector<Words> digests = digest.matches(text_of(entry));
            const auto is_known = [&](const Words& groups) { return known.contains(groups[1]); };
            if (std::erase_if(digests, is_known) > 0 && digests.empty()) hidden_.erase(entry);
            for (const Words& groups : digests) {
                const std::string hex = base64_to_hex(groups[1]);
                const std::string name = fmt::format("{}/{}/{}/{}/{}", cache_.digests, groups[0],
                                                     hex.substr(0, 2), hex.substr(2, 2), hex.substr(4));
                for (const Path& content : finder_.find(folder_, name)) {
                    hide(content);
                    if (hidden_.contains(content)) unlisted_.insert(content.parent());
                }
            }
        }
    }

    const Draft& draft_;
    Project& project_;
    Finder& finder_;
    UserSettings& settings_;
    const Cache& cache_;
    const Path& folder_;
    std::set<Path> private_;
    std::set<Path> kept_;
    std::set<Path> named_;
    std::set<Path> hidden_;
    std::set<Path> unlisted_;
    size_t tries_left_ = 200'000;
    std::map<Path, std::string> texts_;
};

}  // namespace

PrivatePackages find_private_packages(const Draft& draft, Project& project, UserSettings& settings,
                                      const Cache& cache, const Path& folder) {
    return Sorter(draft, project, settings, cache, folder).sort();
}

}  // namespace agentbox::ecosystems
