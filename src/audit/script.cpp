#include "audit/script.hpp"

#include <linux/openat2.h>
#include <sys/syscall.h>

#include "audit/sha256.hpp"

namespace agentbox::audit {
namespace {

/// The workspace is not trusted, so its symlinks are followed only within it.
Fd locate_below(int top, std::string_view relative) {
    open_how how{};
    how.flags = O_PATH | O_CLOEXEC;
    how.resolve = RESOLVE_BENEATH;
    return Fd(syscall(SYS_openat2, top, std::string(relative).c_str(), &how, sizeof how));
}

const Mount* mount_showing(const Plan& plan, const Path& path) {
    const Mount* deepest = nullptr;
    for (const Mount& mount : plan.mounts) {
        const bool changes_view = mount.kind != MountKind::pin && mount.kind != MountKind::protect;
        if (changes_view && mount.target.contains(path) &&
            (!deepest || deepest->target.contains(mount.target)))
            deepest = &mount;
    }
    return deepest;
}

Fd locate(Path path, bool is_program, const Plan& plan, const std::optional<LiveFolders>& live) {
    if (!plan.has_namespaces()) {
        if (is_program && !plan.workspace.host_path.contains(path)) return {};
        return open_at(AT_FDCWD, path.str(), O_PATH);
    }
    const Mount* mount = mount_showing(plan, path);
    if (mount != nullptr && mount->kind == MountKind::alias) {
        path = path.rebased(mount->target, mount->source);
        mount = mount_showing(plan, path);
    }
    if (mount == nullptr || (is_program && mount->is_system)) return {};
    const std::string_view relative = path.below(mount->target);
    if (live && mount->kind != MountKind::bind) {
        if (mount->target == plan.workspace.inside_path) return locate_below(live->workspace, relative);
        if (mount->target == Path("/tmp")) return locate_below(live->tmp, relative);
        if (mount->target == Path(inside::home)) return locate_below(live->home, relative);
        return {};
    }
    if (!mount->shows_host_files()) return {};
    Fd top = open_without_symlinks(AT_FDCWD, mount->source.str(), O_PATH);
    return relative.empty() ? std::move(top) : locate_below(top.get(), relative);
}

}  // namespace

std::optional<std::string> hash_script(const Code& code, const Path& folder, const Plan& plan,
                                       const std::optional<LiveFolders>& live) {
    // After a symlink, ".." leads elsewhere than its text suggests, and a wrong hash is worse than none.
    std::string_view climbed = code.text;
    while (climbed.starts_with("../")) climbed.remove_prefix(3);
    if (climbed.find("/../") != std::string_view::npos) return std::nullopt;

    const bool is_program = code.kind == Code::Kind::program;
    const Fd place = locate(folder / code.text, is_program, plan, live);
    struct stat status {};
    if (!place || fstat(place.get(), &status) < 0 || !S_ISREG(status.st_mode)) return std::nullopt;
    if (static_cast<uint64_t>(status.st_size) > default_read_limit) return std::nullopt;
    if (status.st_size == 0) return sha256({});  // a file under /proc says so too, and is not to be read

    const Fd file = open_at(AT_FDCWD, descriptor_path(place.get()), O_RDONLY | O_NONBLOCK);
    std::string start(2, '\0');
    if (is_program && (pread(file.get(), start.data(), start.size(), 0) != 2 || start != "#!"))
        return std::nullopt;
    const auto content = read_all(file.get());
    return content ? std::optional(sha256(*content)) : std::nullopt;
}

}  // namespace agentbox::audit
