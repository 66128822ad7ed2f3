#include "plan/survey.hpp"

#include <unordered_map>

#include "plan/host_executed.hpp"
#include "plan/product_survey.hpp"
#include "plan/secret_files.hpp"
#include "plan/survey_cache.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

using namespace std::chrono_literals;
using namespace survey_cache;

// clang-format off
constexpr std::string_view dependency_folders[] = {
    "node_modules", "bower_components", ".pnpm-store", ".turbo", ".venv", "venv", "site-packages", "__pycache__",
    ".tox", ".nox", ".mypy_cache", ".direnv", ".pixi", "vendor", "Pods", ".gradle", ".hg", ".jj"};
// clang-format on

constexpr char subfolder = 'S';
constexpr char skipped = 'X';
constexpr char secret = 'K';
constexpr char notable = 'N';
constexpr char closed = 'C';
constexpr char unix_socket = 'U';
constexpr char linked = 'L';  ///< an inode, a space and a name

class Walk {
public:
    /// Without `cached` rows, it lists every folder.
    Walk(const FileView& files, std::string_view cached) : files_(files), is_complete_(cached.empty()) {
        while (!cached.empty()) {
            const std::string_view path = take_until(cached, end_of_field);
            known_.emplace(path, take_until(cached, end_of_row));
        }
    }

    /// False if a file has gained a name, whose other names only a complete walk can find.
    bool run(const Path& top, Depth depth) {
        folders_.push_back({top});
        for (size_t next = 0; next < folders_.size() && (next == 0 || depth == Depth::whole_tree); ++next) {
            require_few_folders(next, top);
            if (!visit(next)) return false;
        }
        note_hard_links();
        return true;
    }

    Survey result() const {
        Survey found;
        std::map<std::string_view, std::vector<Path>> names_by_inode;
        for (const Folder& folder : folders_) {
            found.folders.push_back(folder.path);
            for (const std::string_view entry : split(folder.row, '\0')) {
                std::string_view name = entry.substr(1);
                if (entry[0] == secret) found.secrets.push_back(folder.path / name);
                if (entry[0] == notable) found.notable.push_back(folder.path / name);
                if (entry[0] == skipped) found.skipped.push_back(folder.path / name);
                if (entry[0] == unix_socket) found.sockets.push_back(folder.path / name);
                if (entry[0] == closed) found.closed.push_back(folder.path);
                if (entry[0] != linked) continue;
                std::vector<Path>& names = names_by_inode[take_until(name, " ")];
                names.push_back(folder.path / name);
            }
        }
        for (auto& [inode, names] : names_by_inode) {
            if (names.size() > 1) found.hard_links.push_back(std::move(names));
        }
        return found;
    }

    bool has_news() const { return is_complete_ ? entries_listed_ >= fewest_entries : folders_listed_ > 0; }

    std::string rows() const {
        std::string text;
        for (const Folder& folder : folders_)
            text += fmt::format("{1}{0}{2}{0}{3}{0}", '\0', folder.path, folder.stamp, folder.row);
        return text;
    }

private:
    struct Folder {
        Path path;
        std::string stamp = "unsettled";
        std::string row;
    };
    struct File {
        ino_t inode;
        size_t folder;
        std::string name;
    };

    bool visit(size_t index) {
        const FileInfo info = files_.info(folders_[index].path);
        if (info.kind != FileKind::directory) return true;
        const std::string stamp = change_stamp(info);
        if (!stamp.empty()) folders_[index].stamp = stamp;

        const auto known = known_.find(folders_[index].path.str());
        std::string_view cached = known == known_.end() ? "" : known->second;
        if (take_until(cached, end_of_field) == stamp && !stamp.empty()) {
            if (!cached.empty()) folders_[index].row = std::string(cached) + '\0';
        } else if (!list(index, cached)) {
            return false;
        }
        const Folder folder = folders_[index];
        for (const std::string_view entry : split(folder.row, '\0')) {
            if (entry[0] == subfolder) folders_.push_back({folder.path / entry.substr(1)});
        }
        return true;
    }

    bool list(size_t index, std::string_view old_row) {
        auto& [path, stamp, row] = folders_[index];
        ++folders_listed_;
        if (files_.is_closed(path)) {
            row = field(closed, "");
            return true;
        }
        for (DirEntry& entry : files_.list(path)) {
            ++entries_listed_;
            const std::string& name = entry.name;
            const bool is_folder = entry.kind == FileKind::directory && name != ".git";
            if (may_need_mask(path.name(), name)) row += field(secret, name);
            if (name == ".git" || name == "HEAD" || is_host_executed_name(name)) row += field(notable, name);
            if (is_folder) row += field(is_product_folder(name) ? skipped : subfolder, name);
            if (entry.kind == FileKind::socket) row += field(unix_socket, name);
            if (entry.kind != FileKind::file) continue;
            if (is_complete_) {
                files_seen_.push_back({entry.inode, index, std::move(entry.name)});
            } else if (files_.info(path / name).link_count > 1) {
                const std::string link = field(linked, fmt::format("{} {}", entry.inode, name));
                if ((std::string(old_row) + '\0').find(link) == std::string::npos) return false;
                row += link;
            }
        }
        return true;
    }

    /// A listing gives each file's inode, so this costs no further call.
    void note_hard_links() {
        std::ranges::sort(files_seen_, {}, &File::inode);
        for (size_t i = 0; i < files_seen_.size(); ++i) {
            const File& file = files_seen_[i];
            const bool has_twin = (i > 0 && files_seen_[i - 1].inode == file.inode) ||
                                  (i + 1 < files_seen_.size() && files_seen_[i + 1].inode == file.inode);
            if (has_twin)
                folders_[file.folder].row += field(linked, fmt::format("{} {}", file.inode, file.name));
        }
    }

    const FileView& files_;
    const bool is_complete_;
    std::unordered_map<std::string_view, std::string_view> known_;  ///< stamps and rows, by path
    std::vector<Folder> folders_;
    std::vector<File> files_seen_;
    size_t folders_listed_ = 0;
    size_t entries_listed_ = 0;
};

}  // namespace

bool is_dependency_folder(std::string_view name) {
    return contains(dependency_folders, name);
}

std::string change_stamp(const FileInfo& info) {
    // File times move in ticks, of whole seconds on some filesystems. A change within one keeps its time.
    const auto tick = info.changed.time_since_epoch() % 1s == 0s ? 2000ms : 50ms;
    if (info.changed + tick >= std::chrono::system_clock::now()) return "";
    return fmt::format("{} {}", info.inode, info.changed.time_since_epoch().count());
}

Survey survey(const Host& host, const FileView& files, const Path& top, Depth depth) {
    const File cache(host, files, top, "");
    std::optional<Walk> walk(std::in_place, files, cache.rows());
    if (!walk->run(top, depth)) walk.emplace(files, "").run(top, depth);
    Survey found = walk->result();
    if (walk->has_news() && depth == Depth::whole_tree) found.cache = cache.with(walk->rows());
    return found;
}

}  // namespace agentbox
