#include "isolation/furnish.hpp"

#include "sys/error.hpp"

namespace agentbox {
namespace {

std::string relative(const Path& path) {
    return path.is_root() ? "." : std::string(path.below(Path()));
}

}  // namespace

Fd make_folders(int root, const Path& path, mode_t mode) {
    Fd folder = open_without_symlinks(root, relative(path), O_PATH | O_DIRECTORY);
    if (folder || errno != ENOENT) return folder;
    const Fd parent = make_folders(root, path.parent(), mode);
    const std::string name(path.name());
    if (!parent || (mkdirat(parent.get(), name.c_str(), mode) < 0 && errno != EEXIST)) return {};
    return open_without_symlinks(parent.get(), name, O_PATH | O_DIRECTORY);
}

Fd make_mount_point(int root, const Path& path, bool is_folder) {
    if (is_folder) return make_folders(root, path);
    const Fd parent = make_folders(root, path.parent());
    const std::string name(path.name());
    if (!parent || (mknodat(parent.get(), name.c_str(), S_IFREG | 0444, 0) < 0 && errno != EEXIST)) return {};
    return open_without_symlinks(parent.get(), name, O_PATH);
}

void make_file(int root, const Path& path, std::string_view content) {
    const Fd parent = make_folders(root, path.parent());
    const Fd file =
        parent ? open_at(parent.get(), std::string(path.name()), O_WRONLY | O_CREAT | O_EXCL, 0444) : Fd();
    if (!file || !try_write_all(file.get(), content)) throw SystemError("create", errno, path.str());
}

void make_symlink(int root, const Mount& link) {
    const Fd parent = make_folders(root, link.target.parent());
    const bool made =
        parent && symlinkat(link.content.c_str(), parent.get(), std::string(link.target.name()).c_str()) == 0;
    if (!made && !link.optional) throw SystemError("create", errno, link.target.str());
}

}  // namespace agentbox
