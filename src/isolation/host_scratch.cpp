#include "isolation/host_scratch.hpp"

#include "sys/error.hpp"

namespace agentbox {

HostScratch::HostScratch(const Path& folder) : folder_(folder) {
    // Fails if the name is taken, so nobody can have prepared the folder for us.
    check(mkdir(folder.c_str(), S_IRWXU), "create the scratch folder", folder.str());
}

HostScratch::~HostScratch() {
    remove_tree(AT_FDCWD, folder_.str());
}

void HostScratch::furnish(const Plan& plan) const {
    const Fd root = open_at(AT_FDCWD, "/", O_PATH);
    for (const Mount& item : plan.mounts) {
        if (item.kind == MountKind::scratch) {
            check(make_folders(root.get(), item.target, S_IRWXU).get(), "create", item.target.str());
        }
        if (item.kind == MountKind::file) make_file(root.get(), item.target, item.content);
        if (item.kind == MountKind::symlink) make_symlink(root.get(), item);
    }
}

}  // namespace agentbox
