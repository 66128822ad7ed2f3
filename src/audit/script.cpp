#include "audit/script.hpp"

#include <linux/openat2.h>
#include <sys/syscall.h>

#include "plan/inside_files.hpp"
#include "sys/sha256.hpp"

namespace agentbox::audit {
namespace {

/// A folder that we can open from outside, or a single file, and what it is to the sandbox.
struct Top {
    Fd descriptor;
    Path target;
    Owner reader;  ///< whose permissions the command has there
};

Top top_of(const Mount* mount, const Plan& plan, const std::optional<LiveFolders>& live) {
    const Owner own = plan.identity.outside;
    if (mount == nullptr) return {open_at(AT_FDCWD, "/", O_PATH), Path(), own};
    if (live && mount->kind != MountKind::bind) {
        int held = -1;
        if (mount->target == Path("/tmp")) held = live->tmp;
        if (mount->target == Path(inside::home)) held = live->home;
        if (mount->target == plan.workspace.inside_path) held = live->workspace;
        return {Fd(fcntl(held, F_DUPFD_CLOEXEC, 0)), mount->target, own};
    }
    if (!mount->shows_host_files()) return {};
    return {open_without_symlinks(AT_FDCWD, mount->source.str(), O_PATH), mount->target,
            mount->act_as.value_or(own)};
}

/// Where `path` leads once its symlinks are followed. Nothing if that is not below the top.
std::optional<Path> without_symlinks(const Top& top, const Path& path) {
    if (path == top.target) return path;
    open_how how{};
    how.flags = O_PATH | O_CLOEXEC;
    how.resolve = top.target.is_root() ? RESOLVE_IN_ROOT : RESOLVE_BENEATH;
    const std::string relative(path.below(top.target));
    const Fd found(syscall(SYS_openat2, top.descriptor.get(), relative.c_str(), &how, sizeof how));
    if (!found) return std::nullopt;
    const auto real_top = read_link(AT_FDCWD, descriptor_path(top.descriptor.get()));
    const auto real = read_link(AT_FDCWD, descriptor_path(found.get()));
    if (!real_top || !real || !Path(*real_top).contains(Path(*real))) return std::nullopt;
    return Path(*real).rebased(Path(*real_top), top.target);
}

/// The kernel would let root read anything, and its sandbox has no such right.
bool modes_allow(const Top& top, const Path& file) {
    if (geteuid() != 0) return true;
    for (Path path = file;; path = path.parent()) {
        struct stat status {};
        const std::string relative(path.below(top.target));
        if (fstatat(top.descriptor.get(), relative.c_str(), &status, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) < 0)
            return false;
        mode_t rights = status.st_gid == top.reader.gid ? status.st_mode >> 3 : status.st_mode;
        if (status.st_uid == top.reader.uid) rights = status.st_mode >> 6;
        if ((rights & (path == file ? S_IROTH : S_IXOTH)) == 0) return false;
        if (path == top.target) return true;
    }
}

/// The workspace chooses where a path leads, so what is judged is the place where it ends.
Fd locate(const Path& path, bool is_program, const Plan& plan, const FileView& host,
          const std::optional<LiveFolders>& live) {
    const InsideFiles inside(plan, host);
    const Place place = inside.place_of(path);
    if (plan.abilities.has_namespaces && (place.mount == nullptr || (is_program && place.mount->is_system)))
        return {};
    if (!plan.abilities.has_namespaces && is_program && !plan.workspace.host_path.contains(path)) return {};

    Top top = top_of(place.mount, plan, live);
    const auto real = top.descriptor ? without_symlinks(top, place.path) : std::nullopt;
    if (!real || inside.place_of(*real).mount != place.mount) return {};
    if (!inside.allows(*real, Use::read) || !modes_allow(top, *real)) return {};
    if (*real == top.target) return std::move(top.descriptor);
    return open_without_symlinks(top.descriptor.get(), std::string(real->below(top.target)), O_PATH);
}

}  // namespace

std::optional<std::string> hash_script(const Code& code, const Path& folder, const Plan& plan,
                                       const FileView& host, const std::optional<LiveFolders>& live) {
    // After a symlink, ".." leads elsewhere than its text suggests, and a wrong hash is worse than none.
    std::string_view climbed = code.text;
    while (climbed.starts_with("../")) climbed.remove_prefix(3);
    if (climbed.find("/../") != std::string_view::npos) return std::nullopt;

    const bool is_program = code.kind == Code::Kind::program;
    const Fd place = locate(folder / code.text, is_program, plan, host, live);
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
