#include "plan/product_survey.hpp"

#include <deque>
#include <future>
#include <set>
#include <span>
#include <unordered_set>

#include "plan/host_executed.hpp"
#include "plan/secret_files.hpp"
#include "plan/survey_cache.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

using namespace survey_cache;

// clang-format off
constexpr std::string_view build_folders[] = {"build", "_build", "dist", "target", ".next", ".nuxt", ".svelte-kit"};
/// Each of their subfolders is a package.
constexpr std::string_view package_folders[] = {
    "node_modules", "bower_components", "site-packages", "vendor", "gems", "Pods", "_deps"};
constexpr std::string_view test_folders[] = {
    "test", "tests", "__tests__", "spec", "testdata", "fixtures", "__fixtures__", "example", "examples"};
/// Tools fill these with files of their own formats, under names that may look like those of secrets.
constexpr std::string_view stores[] = {
    ".git", ".hg", ".jj", "__pycache__", ".mypy_cache", ".pnpm-store", ".fingerprint"};
// clang-format on

constexpr char root = 'R';
constexpr char secret = 'K';
constexpr char executed_link = 'E';
constexpr char git_folder = 'G';
constexpr char closed = 'C';

std::string_view parent_of(std::string_view path) {
    return path.substr(0, path.rfind('/'));
}

/// The innermost package that is or holds `folder`.
std::optional<Path> package_at(const Path& folder, const Path& top) {
    for (Path up = folder; up != top && top.contains(up); up = up.parent()) {
        const Path holder = up.parent().name().starts_with('@') ? up.parent().parent() : up.parent();
        const bool holds_packages =
            contains(package_folders, holder.name()) || holder.str().ends_with("/.pixi/envs");
        if (holder != top && holds_packages && !up.name().starts_with('.')) return up;
    }
    return std::nullopt;
}

/// A package may bring keys and data that it needs. Files such as .env are a person's, wherever they lie.
bool came_with_package(const FileView& files, const Path& file, const Path& top) {
    constexpr auto time_to_unpack = std::chrono::minutes(1);
    const std::optional<Path> package = package_at(file.parent(), top);
    if (!package) return false;
    const std::string_view name = file.name();
    const bool is_personal = name.starts_with('.') || file.parent().name().starts_with('.') ||
                             name.ends_with(".env") || name.find(".tf") != std::string_view::npos;
    if (!is_personal) {
        // `mv` and `cp -p` keep the time of the last write. But each link from a store moves the change time.
        const FileInfo info = files.info(file);
        const FileTime arrived = info.link_count > 1 ? info.modified : std::max(info.modified, info.changed);
        return arrived <= files.birth_time(*package).value_or(files.info(*package).changed) + time_to_unpack;
    }
    const auto real = files.read(file);
    const auto shown = real ? mask_content(files, file, file) : std::nullopt;
    return shown && shown->find(mask_placeholder) == std::string::npos && hides_only_comments(*real, *shown);
}

class Walk {
public:
    Walk(const FileView& files, const Path& top, std::string_view cached) : files_(files), top_(top) {
        while (!cached.empty()) {
            const std::string_view path = take_until(cached, end_of_field);
            std::string_view rest = take_until(cached, end_of_row);
            const std::string_view stamp = take_until(rest, end_of_field);
            folders_.push_back({path, stamp, rest});
        }
        has_cache_ = !folders_.empty();
    }

    void run(const std::vector<Path>& roots, size_t cpus) {
        check_stamps(cpus);
        std::set<Path> new_roots(roots.begin(), roots.end());
        std::erase_if(new_roots, [](const Path& path) { return contains(stores, path.name()); });
        drop_lost_folders(new_roots);
        for (const Path& path : new_roots) folders_.push_back({keep(path.str()), "", {&root, 1}});
        for (size_t next = 0; next < folders_.size(); ++next) {
            require_few_folders(next, top_);
            if (folders_[next].state != State::unchanged) list(next);
        }
    }

    ProductSurvey result() const {
        ProductSurvey found;
        for (const Folder& folder : folders_) {
            for (const std::string_view entry : split(folder.row, '\0')) {
                Path path = Path(folder.path) / entry.substr(1);
                if (entry[0] == closed) found.closed.push_back(path);
                if (entry[0] == git_folder) found.git_folders.push_back(path);
                if (entry[0] == executed_link) found.executed_links.push_back(path);
                if (entry[0] == secret && !came_with_package(files_, path, top_))
                    found.secrets.push_back(std::move(path));
            }
        }
        return found;
    }

    bool has_news() const { return has_cache_ ? has_changed_ : entries_listed_ >= fewest_entries; }

    std::string rows() const {
        std::string text;
        for (const Folder& folder : folders_) {
            text.append(folder.path).append(end_of_field).append(folder.stamp);
            text.append(folder.row.empty() ? "" : end_of_field).append(folder.row).append(end_of_row);
        }
        return text;
    }

private:
    enum class State { changed, unchanged, gone };
    /// Each comes after the one that holds it.
    struct Folder {
        std::string_view path;
        std::string_view stamp;
        std::string_view row;  ///< without its last NUL
        State state = State::changed;

        bool is_root() const { return row.starts_with(root); }
    };

    std::string_view keep(std::string text) { return texts_.emplace_back(std::move(text)); }

    void check_stamps(size_t cpus) {
        constexpr size_t fewest_for_a_thread = 1000;
        constexpr size_t most_threads = 8;
        const auto check_part = [this](std::span<Folder> part) {
            for (Folder& folder : part) {
                const FileInfo info = files_.info(Path(folder.path));
                folder.state = info.kind != FileKind::directory     ? State::gone
                               : change_stamp(info) == folder.stamp ? State::unchanged
                                                                    : State::changed;
            }
        };
        const size_t share =
            std::max(fewest_for_a_thread, folders_.size() / std::clamp<size_t>(cpus, 1, most_threads) + 1);
        std::span<Folder> rest = folders_;
        std::vector<std::future<void>> others;
        // Deferred where the limit on processes leaves no room for a thread.
        for (; rest.size() > share; rest = rest.subspan(share))
            others.push_back(
                std::async(std::launch::async | std::launch::deferred, check_part, rest.first(share)));
        check_part(rest);
        for (std::future<void>& other : others) other.get();
    }

    /// With all below them, since a symlink may have taken their place. Takes the known ones out of `roots`.
    void drop_lost_folders(std::set<Path>& roots) {
        std::unordered_set<std::string_view> lost;
        for (Folder& folder : folders_) {
            const bool is_cut_off = folder.is_root() ? roots.erase(Path(folder.path)) == 0
                                                     : lost.contains(parent_of(folder.path));
            if (is_cut_off) folder.state = State::gone;
            if (folder.state == State::gone) lost.insert(folder.path);
        }
        // A folder also seems gone while one further up is renamed, and then only a listing brings it back.
        std::unordered_set<std::string_view> holders;
        for (const std::string_view path : lost) holders.insert(parent_of(path));
        for (Folder& folder : folders_) {
            if (folder.state == State::unchanged && holders.contains(folder.path))
                folder.state = State::changed;
        }
        has_changed_ =
            std::erase_if(folders_, [](const Folder& folder) { return folder.state == State::gone; }) > 0;
    }

    void list(size_t index) {
        if (known_.empty()) {
            for (const Folder& folder : folders_) known_.insert(folder.path);
        }
        has_changed_ = true;
        const Path path(folders_[index].path);
        const std::string stamp = change_stamp(files_.info(path));
        std::string row = folders_[index].is_root() ? field(root, "") : "";
        const bool is_closed = files_.is_closed(path);
        if (is_closed) row += field(closed, "");
        for (const DirEntry& entry : is_closed ? std::vector<DirEntry>() : files_.list(path)) {
            ++entries_listed_;
            if (entry.kind == FileKind::directory) {
                if (entry.name == ".git") row += field(git_folder, entry.name);
                enter(path / entry.name);
                continue;
            }
            if (may_need_mask(path.name(), entry.name)) row += field(secret, entry.name);
            if (entry.kind == FileKind::symlink && is_host_executed((path / entry.name).below(top_)))
                row += field(executed_link, entry.name);
        }
        if (!row.empty()) row.pop_back();
        // The listing was empty if the folder was out of reach at that moment.
        const bool is_settled = !stamp.empty() && change_stamp(files_.info(path)) == stamp;
        folders_[index].stamp = is_settled ? keep(stamp) : "unsettled";
        folders_[index].row = keep(std::move(row));
    }

    void enter(const Path& folder) {
        const bool is_packages_test =
            contains(test_folders, folder.name()) && package_at(folder.parent(), top_);
        if (!is_packages_test && !contains(stores, folder.name()) && !known_.contains(folder.str()))
            folders_.push_back({keep(folder.str())});
    }

    const FileView& files_;
    const Path& top_;
    std::vector<Folder> folders_;
    std::deque<std::string> texts_;               ///< for the views that do not point into the cache
    std::unordered_set<std::string_view> known_;  ///< the folders from before the first listing
    bool has_cache_ = false;
    bool has_changed_ = false;
    size_t entries_listed_ = 0;
};

}  // namespace

bool is_product_folder(std::string_view name) {
    return is_dependency_folder(name) || contains(build_folders, name);
}

ProductSurvey survey_products(const Host& host, const FileView& files, const Path& top,
                              const std::vector<Path>& roots) {
    if (roots.empty()) return {};
    const File cache(host, files, top, "-products");
    Walk walk(files, top, cache.rows());
    walk.run(roots, host.cpus.size());
    ProductSurvey found = walk.result();
    if (walk.has_news()) found.cache = cache.with(walk.rows());
    return found;
}

}  // namespace agentbox
