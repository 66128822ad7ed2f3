#include "quarantine/history.hpp"

#include <deque>

#include "plan/git.hpp"
#include "plan/tracked.hpp"
#include "quarantine/object_store.hpp"
#include "sys/text.hpp"

namespace agentbox::quarantine {
namespace {

constexpr size_t most_loose_refs = 2000;
constexpr size_t most_commits = 20'000;

/// The text of each of these files, and of all below these folders, that is older than `start`.
std::string read_refs(const FileView& files, std::vector<Path> paths, FileTime start) {
    std::string text;
    for (size_t next = 0; next < std::min(paths.size(), most_loose_refs); ++next) {
        const Path path = paths[next];
        const FileInfo info = files.info(path);
        if (info.kind == FileKind::file && info.changed < start)
            text += files.read_large(path).value_or("") + '\n';
        if (info.kind != FileKind::directory) continue;
        for (const DirEntry& entry : files.list(path)) paths.push_back(path / entry.name);
    }
    return text;
}

}  // namespace

class History::Reader {
public:
    Reader(const Host& host, const Repository& repository, std::vector<Path> borrowed, std::string_view refs)
        : objects_(host, repository.common, std::move(borrowed)), id_length_(id_length_of(host, repository)) {
        for (const std::string_view line : split(refs, '\n')) {
            if (git::is_object_id(line.substr(0, id_length_))) tips_.emplace_back(line.substr(0, id_length_));
        }
    }

    bool holds(std::string_view path, const Version& version) {
        std::set<git::ObjectId> blobs;
        for (const std::string& bytes : {*version.bytes, replaced(*version.bytes, "\r\n", "\n")}) {
            const git::ObjectId id = git::id_of("blob", bytes, id_length_);
            if (!tips_.empty() && objects_.read(id)) blobs.insert(id);
        }
        const bool is_executable = (version.entry.mode & (S_IXUSR | S_IXGRP | S_IXOTH)) != 0;
        std::set<git::ObjectId> seen;
        for (std::deque pending(tips_.begin(), tips_.end());
             !blobs.empty() && !pending.empty() && seen.size() < most_commits; pending.pop_front()) {
            const std::string* commit =
                seen.insert(pending.front()).second ? objects_.read(pending.front()) : nullptr;
            if (commit == nullptr) continue;
            for (const char* field : {"parent", "object"}) {
                for (git::ObjectId& id : git::linked_objects(*commit, field))
                    pending.push_back(std::move(id));
            }
            const std::vector<git::ObjectId> trees = git::linked_objects(*commit, "tree");
            const auto entry = trees.empty() ? std::nullopt : find(trees.front(), path);
            if (entry && blobs.contains(entry->id) && (entry->is_executable || !is_executable)) return true;
        }
        return false;
    }

private:
    std::optional<git::TreeEntry> find(const git::ObjectId& top, std::string_view path) {
        std::optional<git::TreeEntry> entry{{top}};
        for (const std::string_view name : split(path, '/')) {
            const std::string* tree = entry ? objects_.read(entry->id) : nullptr;
            entry = tree != nullptr ? git::find_in_tree(*tree, name, id_length_) : std::nullopt;
        }
        return entry;
    }

    ObjectStore objects_;
    size_t id_length_;
    std::vector<git::ObjectId> tips_;
};

History::History(const Host& host, const Plan& plan, FileTime start)
    : host_(host), plan_(plan), start_(start) {
    const std::optional<Repository>& repository = plan.workspace.repository;
    if (!repository) return;
    // The refs that ordinary work moves. The others are read only when needed, if they are still as they
    // were.
    const Path head = repository->git_folder / "HEAD";
    const Path& common = repository->common;
    first_refs_ =
        read_refs(*host.files, {head, common / "refs/stash", common / "refs/heads", common / "packed-refs"},
                  FileTime::max());
}

History::Reader& History::reader_for(const Repository& repository) {
    std::shared_ptr<Reader>& reader = readers_[repository.common];
    if (reader) return *reader;
    const Path& common = repository.common;
    const bool is_projects = plan_.workspace.repository && plan_.workspace.repository->common == common;
    const std::string refs =
        read_refs(*host_.files, {common / "HEAD", common / "packed-refs", common / "refs"}, start_);
    std::vector<Path> borrowed;
    for (const Mount& mount : plan_.mounts) {
        if (mount.kind == MountKind::bind && mount.source.name() == "objects")
            borrowed.push_back(mount.source);
    }
    reader = std::make_shared<Reader>(host_, repository, std::move(borrowed),
                                      is_projects ? first_refs_ + refs : refs);
    return *reader;
}

bool History::holds(const Path& path, const Version& version) {
    const std::optional<Repository>& project = plan_.workspace.repository;
    const auto repository =
        repository_holding(host_, path, project ? project->top : plan_.workspace.host_path);
    if (!repository || !version.bytes) return false;
    const auto is_writable = [&](const Path& top) { return top.contains(repository->common); };
    const std::string_view name = path.below(repository->top);
    // A new clone or working tree of the project has no history but the project's.
    return (project && reader_for(*project).holds(name, version)) ||
           (any_of(plan_.writable, is_writable) && (!project || repository->common != project->common) &&
            reader_for(*repository).holds(name, version));
}

void History::rest() {
    readers_.clear();
}

}  // namespace agentbox::quarantine
