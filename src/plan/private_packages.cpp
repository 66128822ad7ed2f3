#include "plan/private_packages.hpp"

#include <boost/beast/core/detail/base64.hpp>
#include <set>

#include "sys/text.hpp"

namespace agentbox::ecosystems {
namespace {

constexpr size_t most_uses = 20'000;

/// What a project's file says becomes part of a path, where it must be neither a glob nor a way up.
bool is_plain_name(const std::string& text) {
    return text.find_first_of("*?[\\{$") == std::string::npos && text.find("..") == std::string::npos &&
           text.size() < NAME_MAX;
}

std::string base64_to_hex(const std::string& text) {
    std::vector<unsigned char> bytes(text.size());
    bytes.resize(boost::beast::detail::base64::decode(bytes.data(), text.data(), text.size()).first);
    return fmt::format("{:02x}", fmt::join(bytes, ""));
}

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
        std::erase_if(private_, [&](const Path& path) { return covers(kept_, path); });
        if (private_.empty()) return {};
        for (const Use& use : cache_.uses) read_uses(use);
        keep_granted();
        for (const Path& path : private_) {
            if (!covers(private_, path.parent())) hide(path);
        }
        hide_contents();
        std::erase_if(named_, [&](const Path& path) { return !covers(hidden_, path); });
        return {{hidden_.begin(), hidden_.end()}, {named_.begin(), named_.end()}};
    }

private:
    /// Go writes "A" as "!a", for filesystems that fold case.
    std::string as_stored(const std::string& name) const {
        if (cache_.capital_mark.empty()) return name;
        std::string stored;
        for (const char each : name)
            stored += each >= 'A' && each <= 'Z' ? cache_.capital_mark + lower_case({&each, 1})
                                                 : std::string(1, each);
        return stored;
    }

    void select(const Selection& selection, std::set<Path>& selected) {
        if (!selection.when.empty() && settings_.values(selection.when).empty()) return;
        const Words alternatives = settings_.expand(selection.matching, Regex::quote);
        if (alternatives.empty()) return;
        std::optional<Regex> regex;
        for (const std::string& written : selection.paths) {
            for (const std::string& pattern :
                 settings_.expand(written, [&](const std::string& value) { return as_stored(value); })) {
                for (const Path& match : finder_.find(folder_, pattern, selection.skip)) {
                    if (!selection.matching.empty()) {
                        if (!regex) regex.emplace(fmt::to_string(fmt::join(alternatives, "|")));
                        if (!regex->occurs_in(read_text(draft_.files, match))) continue;
                    }
                    if (const Path path = match / selection.select; folder_.contains(path))
                        selected.insert(path);
                }
            }
        }
    }

    void read_uses(const Use& use) {
        const Regex regex(use.pattern);
        size_t count = 0;
        for (const Path& file : project_.find(use.file)) {
            for (const Words& groups : regex.matches(read_text(draft_.files, file))) {
                if (++count > most_uses) return;
                if (!std::ranges::all_of(groups, is_plain_name)) continue;
                use.witness.empty() ? note_name(use, groups) : try_proof(use, groups);
            }
        }
    }

    /// The groups are a dotted name and what follows it. A module of the project itself is built from its
    /// source.
    void note_name(const Use& use, Words groups) {
        if (any_of(project_.folders(), [&](const Path& folder) { return contains(groups, folder.name()); }))
            return;
        groups.front() = replaced(groups.front(), ".", "/");
        for (const std::string& pattern : use.keep) {
            for (const Path& path : finder_.find(folder_, with_groups(pattern, groups))) named_.insert(path);
        }
    }

    /// The last group is the checksum.
    void try_proof(const Use& use, Words groups) {
        const std::string checksum = groups.back();
        for (std::string& group : groups) group = as_stored(group);
        // A proof holds for the one registry or repository in which it was found.
        const size_t star = use.witness.find("*/");
        const size_t cut = star == std::string::npos ? 0 : star + 1;
        for (const Path& origin : finder_.find(folder_, use.witness.substr(0, cut))) {
            if (!covers(private_, origin) && !has_one_below(private_, origin)) continue;
            for (const Path& witness : finder_.find(origin, with_groups(use.witness.substr(cut), groups))) {
                if (!covers(private_, witness) || read_text(draft_.files, witness).find(checksum) == std::string::npos) continue;
                kept_.insert(witness);
                for (const std::string& pattern : use.keep) {
                    const std::string filled = replaced(with_groups(pattern, groups), "{*}", origin.name());
                    for (const Path& path : finder_.find(folder_, filled)) kept_.insert(path);
                }
            }
        }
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
        std::string locked;
        for (const std::string& name : cache_.lockfiles) {
            for (const Path& file : project_.find(name)) locked += read_text(draft_.files, file);
        }
        const Regex digest(R"((sha\d+)-([A-Za-z0-9+/]{27,}=*))");
        for (const Path& entry : std::set(hidden_)) {
            std::vector<Words> digests = digest.matches(read_text(draft_.files, entry));
            const auto is_locked = [&](const Words& groups) {
                return locked.find(groups[1]) != std::string::npos;
            };
            if (std::erase_if(digests, is_locked) > 0 && digests.empty()) hidden_.erase(entry);
            for (const Words& groups : digests) {
                const std::string hex = base64_to_hex(groups[1]);
                const std::string name = fmt::format("{}/{}/{}/{}/{}", cache_.digests, groups[0],
                                                     hex.substr(0, 2), hex.substr(2, 2), hex.substr(4));
                for (const Path& content : finder_.find(folder_, name)) hide(content);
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
};

}  // namespace

PrivatePackages find_private_packages(const Draft& draft, Project& project, UserSettings& settings,
                                      const Cache& cache, const Path& folder) {
    return Sorter(draft, project, settings, cache, folder).sort();
}

}  // namespace agentbox::ecosystems
