#include "workspace/sources.hpp"

#include "git/index.hpp"
#include "plan/git.hpp"
#include "plan/project.hpp"
#include "sys/text.hpp"
#include "workspace/relative_path.hpp"

namespace agentbox {
namespace {

// clang-format off
constexpr std::string_view tools_names[] = {
    // Caches
    "__pycache__", ".*_cache", ".cache", ".hypothesis", ".tox", ".nox", ".gradle", ".turbo", ".coverage",
    ".coverage.*", "*.tsbuildinfo", ".eslintcache", "*.pyc", ".parcel-cache", ".nyc_output",
    // Dependencies
    "node_modules", ".pnpm-store", ".venv", ".pixi",
    // Outputs
    ".next", ".nuxt", ".svelte-kit", "CMakeFiles", "*.egg-info", "*.o", "*.o.d", "*.a", "*.so", "*.class"};
/// A folder of sources can have such a name too, so these count only where a build starts.
constexpr std::string_view output_folders[] = {"target", "build", "_build", "dist", "venv"};
/// And these only if git ignores them as well.
constexpr std::string_view ignored_output_folders[] = {
    "out", "bin", "obj", "coverage", "htmlcov", "build-*", "cmake-build-*", "builddir", "_site", "vendor"};
constexpr std::string_view build_files[] = {"Makefile", "CMakeLists.txt", "meson.build"};
// clang-format on

bool is_compiled(const Fd& file) {
    std::array<char, 4> start{};
    const bool is_read = pread(file.get(), start.data(), start.size(), 0) == std::ssize(start);
    return is_read && std::string_view(start.data(), start.size()) == "\177ELF";
}

}  // namespace

Sources::Sources(const Host& host, Path workspace, const std::optional<Path>& project)
    : host_(host),
      workspace_(std::move(workspace)),
      top_(project && project->contains(workspace_) ? *project : workspace_) {}

bool Sources::is_named_like_product(std::string_view path) {
    return any_of(split(path, '/'), [&](std::string_view name) {
        return matches_any(tools_names, name) || contains(output_folders, name);
    });
}

bool Sources::has_own_build(const Path& folder) {
    const auto [known, is_new] = building_folders_.try_emplace(folder, true);
    if (is_new && folder != workspace_)
        known->second =
            ecosystems::is_a_project(*host_.files, folder) || any_of(build_files, [&](std::string_view name) {
                return host_.files->info(folder / name).kind == FileKind::file;
            });
    return known->second;
}

bool Sources::is_product(const std::string& path, bool is_folder) {
    if (contains(split(path, '/'), ".git")) return false;
    const Path whole = workspace_ / path;
    Path named = workspace_;
    for (const std::string_view name : split(path, '/')) {
        named.append(name);
        const bool is_output = (is_folder || named != whole) &&
                               (contains(output_folders, name) ||
                                (matches_any(ignored_output_folders, name) && is_ignored(named, true))) &&
                               has_own_build(named.parent());
        // Git may track a file among products, and then only its ignore rules tell the others from sources.
        if ((is_output || matches_any(tools_names, name)) &&
            !is_tracked(is_ignored(whole, is_folder) ? whole : named))
            return true;
    }
    return false;
}

bool Sources::can_wait(const std::string& path, bool is_folder) {
    if (is_product(path, is_folder)) return true;
    return !contains(split(path, '/'), ".git") && is_ignored(workspace_ / path, is_folder) &&
           !is_tracked(workspace_ / path);
}

bool Sources::is_wanted(const std::string& path, const Change& change, const Tree& writes) {
    const Node& node = change.after.exists() ? change.after : change.before;
    if (change.concerns.contains(Concern::crowded_out)) return !is_product(path, true);
    if (node.is_folder() || node.is_special()) return false;
    // Even `git status` writes there, but only a commit or the like moves a ref.
    const std::vector<std::string_view> names = split(path, '/');
    if (contains(names, ".git"))
        return contains(names, "refs") && names.back() != "refs" && !contains(names, "logs") &&
               !contains(names, "remotes");
    if (is_product(path, false)) return false;
    return !change.after.is_file() || !is_compiled(writes.open_file(path)) || is_tracked(workspace_ / path);
}

void Sources::read_index(const Path& file, size_t id_length) {
    std::set<std::string>& tracked = tracked_.emplace();
    const auto add = [&](const git::IndexEntry& entry) {
        tracked.emplace_hint(tracked.end(), entry.path);
        return true;
    };
    const std::string bytes = host_.files->read_large(file).value_or("");
    const auto rest = git::read_index(bytes, id_length, add);
    if (const auto shared = rest ? git::shared_index_name(*rest, id_length) : std::nullopt)
        git::read_index(host_.files->read_large(file.parent() / *shared).value_or(""), id_length, add);
}

bool Sources::is_tracked(const Path& path) {
    // A run that only adds build products must not pay for the index of a large project.
    if (host_.files->info(path).kind == FileKind::missing) return false;
    if (!tracked_) {
        if (const auto repository = repository_at(host_, top_))
            read_index(repository->git_folder / "index", id_length_of(host_, *repository));
    }
    const std::set<std::string>& tracked = tracked_ ? *tracked_ : tracked_.emplace();
    const std::string name(path.below(top_));
    const auto first_below = tracked.lower_bound(name + '/');
    return tracked.contains(name) || (first_below != tracked.end() && relative::contains(name, *first_below));
}

const IgnoreRules& Sources::rules_in(const Path& folder) {
    if (const auto known = rules_.find(folder); known != rules_.end()) return known->second;
    std::string text;
    if (const auto repository = folder == top_ ? repository_at(host_, top_) : std::nullopt)
        text = host_.files->read(repository->common / "info/exclude").value_or("") + '\n';
    text += host_.files->read(folder / ".gitignore").value_or("");
    return rules_.emplace(folder, text).first->second;
}

bool Sources::is_ignored(const Path& path, bool is_folder) {
    if (path == top_ || path == workspace_) return false;  // the user chose to work there
    const Path folder = path.parent();
    if (!ignored_folders_.contains(folder)) ignored_folders_.emplace(folder, is_ignored(folder, true));
    if (ignored_folders_.at(folder)) return true;
    for (Path up = folder;; up = up.parent()) {
        if (const auto verdict = rules_in(up).ignores(path.below(up), is_folder)) return *verdict;
        if (up == top_) return false;
    }
}

}  // namespace agentbox
