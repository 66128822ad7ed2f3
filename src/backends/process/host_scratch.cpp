#include "backends/process/host_scratch.hpp"

#include "core/base/error.hpp"
#include "sys/files.hpp"

namespace agentbox {

HostScratch::HostScratch(const Path& folder) : folder_(folder) {
    // Fails if the name is taken, so nobody can have prepared the folder for us.
    check(mkdir(folder.c_str(), S_IRWXU), Step::create_scratch_folder, folder.str());
}

HostScratch::~HostScratch() {
    remove_tree(AT_FDCWD, folder_.str());
}

void HostScratch::populate(const Spec& spec) const {
    const Fd root = open_at(AT_FDCWD, "/", O_PATH);
    TreeBuilder builder(check(root.get(), "open", "/"));
    for (const Mount& item : spec.mounts) {
        if (item.kind == MountKind::scratch) builder.make_place(item.target, true, S_IRWXU);
        if (item.kind == MountKind::file) builder.make_file(item.target, item.content);
        if (item.kind == MountKind::symlink) builder.make_symlink(item);
    }
}

}  // namespace agentbox
