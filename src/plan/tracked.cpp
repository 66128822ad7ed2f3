#include "plan/tracked.hpp"

#include <set>

#include "git/index.hpp"
#include "plan/git.hpp"

namespace agentbox {
namespace {

class IndexSearch {
public:
    IndexSearch(const Host& host, const Repository& repository, Entries kind,
                std::map<Path, TrackedFile>& found)
        : files_(*host.files),
          repository_(repository),
          id_length_(id_length_of(host, repository)),
          kind_(kind),
          found_(found) {}

    void add(const Path& path) { wanted_.emplace(path.below(repository_.top)); }

    void run() {
        const Path index = repository_.git_folder / "index";
        // Names with a dot sort first, so the start of a large index is usually enough.
        std::string bytes = files_.read_start(index).value_or("");
        auto rest = search(bytes, true);
        if (!rest) rest = search(bytes = files_.read_large(index).value_or(""), true);
        if (!rest) return;
        if (const auto shared = git::shared_index_name(*rest, id_length_))
            search(files_.read_large(repository_.git_folder / *shared).value_or(""), false);
    }

private:
    std::optional<std::string_view> search(std::string_view bytes, bool is_certain) {
        auto next = wanted_.begin();
        bool is_split = false;
        return git::read_index(bytes, id_length_, [&](const git::IndexEntry& entry) {
            const std::string_view path = entry.path;
            is_split |= path.empty();  // then its extensions are needed too
            // '0' follows '/', so nothing below a folder sorts after this.
            while (next != wanted_.end() && path > *next && path >= *next + '0') ++next;
            const bool is_of_kind = kind_ == Entries::all || entry.is_submodule;
            for (auto each = next; is_of_kind && each != wanted_.end() && *each <= path; ++each) {
                if (path.starts_with(*each) && (path.size() == each->size() || path[each->size()] == '/'))
                    found_[repository_.top / path] = {git::id_from_bytes(entry.raw_id), is_certain,
                                                      repository_.git_folder};
            }
            return next != wanted_.end() || is_split;
        });
    }

    const FileView& files_;
    Repository repository_;
    size_t id_length_;
    Entries kind_;
    std::set<std::string> wanted_;
    std::map<Path, TrackedFile>& found_;
};

}  // namespace

std::optional<Repository> repository_holding(const Host& host, const Path& path, const Path& limit) {
    for (Path up = path.parent(); limit.contains(up) && !up.is_root(); up = up.parent()) {
        if (auto repository = repository_at(host, up)) return repository;
    }
    return std::nullopt;
}

std::map<Path, TrackedFile> find_tracked(const Host& host, const std::vector<Path>& paths, const Path& limit,
                                         Entries wanted) {
    std::map<Path, TrackedFile> found;
    std::map<Path, IndexSearch> searches;
    for (const Path& path : paths) {
        if (const auto repository = repository_holding(host, path, limit))
            searches.try_emplace(repository->top, host, *repository, wanted, found).first->second.add(path);
    }
    for (auto& [top, search] : searches) search.run();
    return found;
}

}  // namespace agentbox
