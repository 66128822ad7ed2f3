#include "core/private_files.hpp"

#include <array>

#include "core/base/error.hpp"

namespace agentbox {
namespace {

constexpr const char* staged_name = ".agentbox-staged";

/// The folder that holds a path. Build tools compare its time, so that is put back afterwards.
class Parent {
public:
    Parent(int root, const Path& path)
        : folder_(open_without_symlinks(root, "./" + std::string(path.parent().below(Path())),
                                        O_RDONLY | O_DIRECTORY)) {
        if (fstat(folder_.get(), &before_) < 0) folder_.reset();
    }
    Parent(const Parent&) = delete;
    ~Parent() { futimens(folder_.get(), std::array{before_.st_atim, before_.st_mtim}.data()); }

    int get() const { return folder_.get(); }

private:
    Fd folder_;
    struct stat before_ {};
};

}  // namespace

bool make_mask_file(int folder, const std::string& name, const Mount& mask, const struct stat& original) {
    const mode_t mode = (original.st_mode & ACCESSPERMS) | S_IRUSR;
    const Fd file = open_at(folder, name, O_WRONLY | O_CREAT | O_EXCL, mode);
    if (!file) return false;
    if (!try_write_all(file.get(), mask.content)) throw SystemError("hide", errno, mask.target.str());
    check(futimens(file.get(), std::array{timespec{}, original.st_mtim}.data()), "hide", mask.target.str());
    return true;
}

bool mask_in_place(int root, const Mount& mask) {
    const Parent parent(root, mask.target);
    struct stat original {};
    if (fstatat(parent.get(), std::string(mask.target.name()).c_str(), &original, AT_SYMLINK_NOFOLLOW) < 0 ||
        !S_ISREG(original.st_mode) || !make_mask_file(parent.get(), staged_name, mask, original)) {
        return false;
    }
    if (renameat(parent.get(), staged_name, parent.get(), std::string(mask.target.name()).c_str()) == 0)
        return true;
    check(unlinkat(parent.get(), staged_name, 0), "hide", mask.target.str());
    return false;
}

void join_hard_links(int root, const std::vector<std::vector<Path>>& groups) {
    for (const std::vector<Path>& names : groups) {
        const Parent first(root, names.front());
        const std::string first_name(names.front().name());
        for (auto name = names.begin() + 1; name != names.end(); ++name) {
            const Parent parent(root, *name);
            if (linkat(first.get(), first_name.c_str(), parent.get(), staged_name, 0) < 0) continue;
            if (renameat(parent.get(), staged_name, parent.get(), std::string(name->name()).c_str()) < 0)
                check(unlinkat(parent.get(), staged_name, 0), "link", name->str());
        }
    }
}

}  // namespace agentbox
