#include "core/tree_builder.hpp"

#include "core/base/absence.hpp"
#include "core/base/error.hpp"

namespace agentbox {

int TreeBuilder::parent_of(const Path& path) {
    const Path parent = path.parent();
    if (parent.is_root()) {
        last_parent_folder_.reset();
        return root_;
    }
    if (last_parent_folder_ && parent == last_parent_) return last_parent_folder_.get();
    Fd folder;
    if (last_parent_folder_ && parent.contains(last_parent_)) {
        folder = open_without_symlinks(root_, std::string(parent.below(Path())), O_PATH | O_DIRECTORY);
    } else if (const int above = parent_of(parent); above >= 0) {
        // Most are new, so looking first would be wasted.
        const std::string name(parent.name());
        const int error = mkdirat(above, name.c_str(), 0755) < 0 ? errno : ENOENT;
        folder = open_without_symlinks(above, name, O_PATH | O_DIRECTORY);
        if (!folder && errno == ENOENT) errno = error;
    }
    last_parent_ = parent;
    last_parent_folder_ = std::move(folder);
    return last_parent_folder_.get();
}

int TreeBuilder::make_place(const Path& path, bool is_folder, mode_t folder_mode) {
    const int parent = check(parent_of(path), "make a place for", path.str());
    const std::string name(path.name());
    const int result = is_folder ? mkdirat(parent, name.c_str(), folder_mode)
                                 : mknodat(parent, name.c_str(), S_IFREG | 0444, 0);
    if (errno != EEXIST) check(result, "make a place for", path.str());
    return parent;
}

void TreeBuilder::make_file(const Path& path, std::string_view content, mode_t mode) {
    const int parent = check(parent_of(path), "create", path.str());
    const Fd file = open_at(parent, std::string(path.name()), O_WRONLY | O_CREAT | O_EXCL, mode);
    if (!file || !try_write_all(file.get(), content)) throw SystemError("create", errno, path.str());
}

void TreeBuilder::make_symlink(const Mount& link) {
    const int parent = parent_of(link.target);
    const bool made =
        parent >= 0 && symlinkat(link.content.c_str(), parent, std::string(link.target.name()).c_str()) == 0;
    const bool has_no_place = errno == EEXIST || errno == EROFS || means_absence(errno);
    if (!made && !(link.optional && has_no_place)) throw SystemError("create", errno, link.target.str());
}

}  // namespace agentbox
