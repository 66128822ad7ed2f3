#include "workspace/history.hpp"

#include "git/index.hpp"
#include "plan/git.hpp"
#include "sys/text.hpp"
#include "workspace/incoming_objects.hpp"
#include "workspace/places.hpp"
#include "workspace/relative_path.hpp"

namespace agentbox {
namespace {

/// The part of `path` up to its first ".git".
std::optional<std::string> dot_git_of(const std::string& path) {
    const size_t at = ('/' + path).find("/.git/");
    return at == std::string::npos ? std::nullopt : std::optional(path.substr(0, at + 4));
}

/// One git folder's changes: a repository's, or a submodule's inside that.
class Inspection {
public:
    Inspection(const Changes& changes, ContentSource& source, const RunSummary& run, const Host& host,
               std::string folder)
        : changes_(changes), source_(source), run_(run), host_(host), folder_(std::move(folder)) {
        const std::string dot_git = dot_git_of(folder_ + '/').value_or(folder_);
        const bool is_elsewhere = run.git_folder && dot_git == ".git";
        on_host_ =
            is_elsewhere ? *run.git_folder / relative::below(dot_git, folder_) : run.workspace / folder_;
        top_ = is_elsewhere ? run.project.value_or(run.workspace) : (run.workspace / dot_git).parent();
        if (folder_ != dot_git) top_ = claimed_working_tree(host, on_host_).value_or(top_);
        id_length_ = id_length_of(host, {top_, on_host_, on_host_});
    }

    /// Why this history must wait. Empty if it need not.
    std::vector<std::string> objections() const {
        std::vector<std::string> found;
        try {
            const std::vector<CarriedFile> files = carried_files();
            if (files.empty()) return {};
            Policy policy;
            policy.files = run_.profiles;
            const Tree unread(-1);
            const Destination project = describe_destination(
                &unread, top_, {.mode = WorkspaceMode::cow, .host_path = top_}, policy, host_);
            for (const CarriedFile& file : files) {
                constexpr size_t longest_path = 300;
                if (!is_held(file, project)) continue;
                found.push_back(
                    fmt::format("{} carries {}", file.carrier, file.path.substr(0, longest_path)));
            }
        } catch (const Error& error) {
            found.emplace_back(error.what());
        }
        return found;
    }

private:
    std::vector<CarriedFile> carried_files() const {
        Changes objects;
        std::set<git::ObjectId> named;
        std::vector<CarriedFile> staged;
        for (const auto& [path, change] : changes_) {
            if (!relative::contains(folder_, path)) continue;
            if (change.is_left_out()) fail("{} was not kept", path);
            const std::string name = relative::below(folder_, path);
            const bool is_index =
                name == "index" || name_matches("sharedindex.*", name) ||
                (name.starts_with("worktrees/") &&
                 (name.ends_with("/index") || relative::name(name).starts_with("sharedindex.")));
            // Git would read an object, a ref or an index through it, from a file that was not checked.
            if (change.after.is_symlink() && !change.held) fail("{} is a symlink", path);
            if (name.starts_with("objects/")) objects.emplace(relative::below("objects", name), change);
            if (!change.after.is_file() || name.starts_with("objects/")) continue;
            if (is_index) {
                add_newly_staged(path, change, staged);
            } else {
                add_named_ids(path, change.after, named);
            }
        }
        std::vector<CarriedFile> files =
            files_in_new_commits(objects, named, source_, top_, on_host_, id_length_, host_);
        files.insert(files.end(), staged.begin(), staged.end());
        return files;
    }

    /// A ref can name a tree, which `git checkout` takes files from, and can lead there by way of any file.
    void add_named_ids(const std::string& path, const Node& file, std::set<git::ObjectId>& ids) const {
        constexpr uint64_t largest = uint64_t{256} << 20;
        const bool is_list = relative::name(path) == "packed-refs";
        if (is_list && file.size > largest) fail("{} cannot be read", path);
        const std::string text =
            source_.content_of(path, file).value_or(Content()).read(is_list ? largest : id_length_);
        for (const std::string_view line : split(text, '\n')) {
            const git::ObjectId id = lower_case(line.substr(0, id_length_));
            if (id.size() == id_length_ && git::is_object_id(id)) ids.insert(id);
        }
    }

    void add_newly_staged(const std::string& path, const Change& change,
                          std::vector<CarriedFile>& files) const {
        constexpr uint64_t largest = uint64_t{256} << 20;
        const auto bytes_of = [&](const Node& node) {
            const std::optional<Content> content =
                node.is_file() ? source_.content_of(path, node) : std::nullopt;
            return content ? content->read(largest) : "";
        };
        std::set<std::tuple<std::string, std::string, bool>> known;
        git::read_index(bytes_of(change.before), id_length_, [&](const git::IndexEntry& entry) {
            known.emplace(entry.path, entry.raw_id, entry.is_symlink);
            return true;
        });
        const auto add = [&](const git::IndexEntry& entry) {
            if (!known.contains({std::string(entry.path), std::string(entry.raw_id), entry.is_symlink}))
                files.push_back(
                    {std::string(entry.path), git::id_from_bytes(entry.raw_id), entry.is_symlink});
            return true;
        };
        const std::string bytes = bytes_of(change.after);
        if (!git::read_index(bytes, id_length_, add)) fail("{} cannot be read", path);
    }

    bool is_held(const CarriedFile& file, const Destination& project) const {
        // A split index leaves out a name that it replaces, and a sparse one has whole folders. With a HEAD,
        // a folder could pass for a git folder.
        if (!relative::is_well_formed(file.path) || file.path.empty() ||
            relative::name(file.path) == "HEAD" || project.is_executed(file.path))
            return true;
        const Path path = top_ / file.path;
        const auto change = run_.workspace.contains(path)
                                ? changes_.find(std::string(path.below(run_.workspace)))
                                : changes_.end();
        const bool is_changed = change != changes_.end();
        if (is_changed && change->second.held) {
            const Concern concern = *change->second.concerns.begin();
            if (concern == Concern::escaping_symlink || concern == Concern::host_executed ||
                concern == Concern::masked || concern == Concern::scan_failed || is_from_scan(concern))
                return true;
        }
        if (!file.is_symlink) return false;
        // Only the links of the working tree have been reviewed.
        const std::string target = is_changed ? change->second.after.target
                                   : host_.files->info(path).kind == FileKind::symlink
                                       ? host_.files->link_target(path)
                                       : "";
        return git::id_of("blob", target, id_length_) != file.blob;
    }

    const Changes& changes_;
    ContentSource& source_;
    const RunSummary& run_;
    const Host& host_;
    std::string folder_;
    Path on_host_;
    Path top_;
    size_t id_length_ = 0;
};

/// By ".git". A new one is held as a whole anyway.
std::map<std::string, std::set<std::string>> git_folders_of(const Changes& asked, const Changes& changes,
                                                            const Tree& workspace) {
    std::map<std::string, std::set<std::string>> folders;
    std::set<std::string> seen;
    for (const auto& [path, change] : asked) {
        if (!change.after.exists()) continue;
        const std::optional<std::string> dot_git = dot_git_of(path);
        if (!dot_git) continue;
        seen.insert(*dot_git);
        if (changes.contains(*dot_git) && changes.at(*dot_git).makes_folder()) continue;
        std::set<std::string>& found = folders[*dot_git];
        found.insert(*dot_git);
        if (!relative::contains(*dot_git + "/modules", path)) continue;
        for (std::string up = relative::parent(path); seen.insert(up).second; up = relative::parent(up)) {
            const auto has = [&](const char* name) {
                return changes.contains(up + name) || workspace.inspect(up + name).exists();
            };
            if (has("/HEAD") && has("/objects")) found.insert(up);
        }
    }
    return folders;
}

}  // namespace

std::vector<std::string> hold_history(Changes& changes, const Changes& asked, ContentSource& source,
                                      const RunSummary& run, const Tree& workspace, const Host& host) {
    constexpr size_t most_folders = 50;  // each takes a sandbox
    constexpr size_t most_named = 10;
    std::vector<std::string> lines;
    size_t count = 0;
    for (const auto& [dot_git, folders] : git_folders_of(asked, changes, workspace)) {
        std::vector<std::string> objections;
        for (const std::string& folder : folders) {
            if (objections.empty() && ++count > most_folders)
                objections.emplace_back("there are too many repositories to check");
            if (objections.empty()) objections = Inspection(changes, source, run, host, folder).objections();
        }
        if (objections.empty()) continue;
        for (auto& [path, change] : changes) {
            if (!relative::contains(dot_git, path)) continue;
            change.concerns.insert(Concern::history);
            change.held = true;
        }
        if (objections.size() > most_named) {
            const size_t more = objections.size() - most_named;
            objections.resize(most_named);
            objections.push_back(fmt::format("and {} more", more));
        }
        for (const std::string& objection : objections)
            lines.push_back(fmt::format("held back the history in {}: {}", dot_git, objection));
    }
    return lines;
}

bool is_git_shortcut(std::string_view path) {
    constexpr std::string_view shortcuts[] = {"/objects/info/commit-graph", "/objects/pack/multi-pack-index"};
    return dot_git_of(std::string(path)) && any_of(shortcuts, [&](std::string_view name) {
               return path.find(name) != std::string_view::npos;
           });
}

}  // namespace agentbox
