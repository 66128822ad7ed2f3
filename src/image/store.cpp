#include "image/store.hpp"

#include <sys/file.h>

#include "core/base/error.hpp"
#include "plan/resolve.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox::image {
namespace {

constexpr size_t id_length = 12;

/// Empty on failure, with errno set.
Fd lock_folder(const Path& folder, int operation) {
    Fd opened = open_at(AT_FDCWD, folder.str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    if (opened && retry_on_eintr([&] { return flock(opened.get(), operation); }) < 0) opened.reset();
    return opened;
}

}  // namespace

Store::Store(const Host& host)
    : host_(host), folder_(resolve(*host.files, (host.own.data / image_store::folder).str()).path) {}

Fd Store::lock() const {
    return lock_folder(folder_, LOCK_EX);
}

NewTree Store::begin() {
    sweep();  // for the room
    const Path trees = folder_ / image_store::trees;
    make_private_directories(trees);
    const Fd store = lock();
    check(store.get(), "lock", folder_.str());
    NewTree tree{trees / random_name(id_length)};
    check(mkdir(tree.folder.c_str(), S_IRWXU), "create", tree.folder.str());
    tree.lock = lock_folder(tree.folder, LOCK_EX);
    check(tree.lock.get(), "lock", tree.folder.str());
    return tree;
}

void Store::publish(const NewTree& tree, const std::string& name, const ImageRecord& record) {
    const int folder = tree.lock.get();
    remove_tree(AT_FDCWD, tree.work().str());
    const Fd file = open_at(folder, image_store::record, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
    if (!file || !try_write_all(file.get(), to_json(record)))
        throw SystemError("write the image's record in", errno, tree.folder.str());
    // Or a power cut could leave the name without the files.
    check(syncfs(folder), "flush", tree.folder.str());

    const Fd store = lock();
    check(store.get(), "lock", folder_.str());
    const std::string target(tree.folder.below(folder_));
    check(symlinkat(target.c_str(), folder, "name"), "name the image in", folder_.str());
    check(renameat(folder, "name", store.get(), image_store::link_name(name).c_str()), "name the image in",
          folder_.str());
    check(fsync(store.get()), "flush", folder_.str());
}

void Store::remove(const std::string& name) {
    const Fd store = lock();
    if (store && unlinkat(store.get(), image_store::link_name(name).c_str(), 0) == 0) {
        check(fsync(store.get()), "flush", folder_.str());  // before the files go
        return;
    }
    if (errno == ENOENT) fail("no image is named '{}'; see 'agentbox image list'", name);
    throw SystemError("remove the image", errno, name);
}

void Store::sweep() const noexcept try {
    const FileView& files = *host_.files;
    const Path trees = folder_ / image_store::trees;
    for (const DirEntry& entry : files.list(trees)) {
        const Path tree = trees / entry.name;
        Fd store = lock();
        const Fd importer = lock_folder(tree, LOCK_EX | LOCK_NB);
        if (!store || !importer) continue;
        const std::vector<DirEntry> names = list_directory(store.get());
        const auto names_it = [&](const DirEntry& link) {
            return folder_ / read_link(store.get(), link.name).value_or("") == tree;
        };
        if (any_of(names, names_it)) continue;
        store.reset();  // only its importer could have named it, and deleting takes long
        const Fd sandboxes = lock_folder(tree / image_store::root, LOCK_EX | LOCK_NB);
        if (!sandboxes && errno != ENOENT) continue;
        if (!remove_tree(AT_FDCWD, tree.str())) notice(SystemError("remove", errno, tree.str()).what());
    }
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next command sweeps again
}

}  // namespace agentbox::image
