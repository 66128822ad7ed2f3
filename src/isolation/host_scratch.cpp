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
    Furnisher furnisher(check(root.get(), "open", "/"));
    for (const Mount& item : plan.mounts) {
        if (item.kind == MountKind::scratch) furnisher.make_place(item.target, true, S_IRWXU);
        if (item.kind == MountKind::file) furnisher.make_file(item.target, item.content);
        if (item.kind == MountKind::symlink) furnisher.make_symlink(item);
    }
}

}  // namespace agentbox
