#include "backends/qemu/root.hpp"

#include <sys/mount.h>
#include <sys/sysmacros.h>

#include "backends/qemu/plan.hpp"
#include "core/base/error.hpp"
#include "core/mount_calls.hpp"
#include "core/tree_builder.hpp"
#include "sys/text.hpp"

namespace agentbox::guest {
namespace {

constexpr const char* shared_memory = "/dev/shm";

struct DeviceNode {
    const char* name;
    unsigned major_number;
    unsigned minor_number;
};
constexpr DeviceNode device_nodes[] = {{"null", 1, 3},   {"zero", 1, 5},    {"full", 1, 7},
                                       {"random", 1, 8}, {"urandom", 1, 9}, {"tty", 5, 0}};
constexpr std::pair<const char*, const char*> device_links[] = {{"fd", "/proc/self/fd"},
                                                                {"stdin", "/proc/self/fd/0"},
                                                                {"stdout", "/proc/self/fd/1"},
                                                                {"stderr", "/proc/self/fd/2"},
                                                                {"ptmx", "pts/ptmx"}};

Fd mount_share(const char* tag, std::string_view cache, unsigned long flags) {
    const Path place = Path() / tag;
    mkdir(place.c_str(), S_IRWXU);
    // With access=any one session serves every user. The host checks each request as QEMU's user anyway.
    const std::string options =
        fmt::format("trans=virtio,version=9p2000.L,access=any,msize=262144,cache={}", cache);
    check(mount(tag, place.c_str(), "9p", flags | MS_NOSUID | MS_NODEV, options.c_str()),
          "mount, with the guest kernel's drivers 9p and 9pnet_virtio,", tag);
    return Fd(check(open_at(AT_FDCWD, place.str(), O_PATH).release(), "open", place.str()));
}

Fd find_in(const Fd& root, const Path& path) {
    const std::string name = path.is_root() ? "." : std::string(path.below(Path()));
    return open_without_symlinks(root.get(), name, O_PATH);
}

bool is_folder(const Fd& file) {
    struct stat status {};
    return fstat(file.get(), &status) == 0 && S_ISDIR(status.st_mode);
}

/// Makes the place, unless it is there.
void lay(const Fd& tree, const Fd& root, const Path& target) {
    Fd place = find_in(root, target);
    if (!place) {
        TreeBuilder(root.get()).make_place(target, is_folder(tree));
        place = find_in(root, target);
    }
    attach(tree.get(), check(place.get(), "find, in the guest,", target.str()), target);
}

/// Shows all of `folder` but the places in `apart`, whose parents are made anew. No mount point may lie in
/// the cached share: a folder that the host shows twice is one folder there, and moves to where it was last
/// looked up.
void lay_cached(const Fd& share, const Fd& root, const Path& folder, const std::vector<Path>& apart) {
    const Fd source = open_at(find_in(share, folder).get(), ".", O_RDONLY | O_DIRECTORY);
    if (!source && errno == EACCES) return;
    for (const auto& [name, kind, inode] :
         list_directory(check(source.get(), "read, in the guest,", folder.str()))) {
        const Path path = folder / name;
        if (contains(apart, path)) continue;
        if (const auto link = kind == FileKind::symlink ? read_link(source.get(), name) : std::nullopt) {
            TreeBuilder(root.get()).make_symlink({.target = path, .content = *link});
        } else if (any_of(apart, [&](const Path& place) { return path.contains(place); })) {
            TreeBuilder(root.get()).make_place(path, true);
            lay_cached(share, root, path, apart);
        } else if (const Fd entry = find_in(share, path)) {
            lay(clone_tree(entry.get(), 0, path), root, path);
        }
    }
}

void lay_kernel_files(const GuestPlan& plan, const Fd& root) {
    // A debugger writes to /proc/PID/mem. The kernel's own settings belong to the guest's root.
    const Access to_proc{.write = plan.allows_debugging};
    lay(new_filesystem("proc", {{"hidepid", "ptraceable"}}, attributes_for(to_proc)), root, Path("/proc"));
    // Runtimes size their thread pools and caches from this.
    const Path cpus("/sys/devices/system/cpu");
    lay(clone_tree(open_at(AT_FDCWD, cpus.str(), O_PATH).get(), attributes_for({}), cpus), root, cpus);

    lay(new_filesystem("devpts", {{"ptmxmode", "666"}, {"mode", "620"}},
                       MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC),
        root, Path("/dev/pts"));
    const Fd devices = find_in(root, Path("/dev"));
    for (const auto& [name, major_number, minor_number] : device_nodes) {
        check(mknodat(devices.get(), name, S_IFCHR | 0666, makedev(major_number, minor_number)),
              "create, in the guest,", name);
    }
    for (const auto& [name, content] : device_links)
        check(symlinkat(content, devices.get(), name), "create, in the guest,", name);
}

/// In the guest's own memory, because 9p can hold no socket or FIFO, and cannot resize an unlinked file.
Fd make_shared_memory(const Spec& spec, Access access) {
    const auto& disk = spec.limits.wanted.disk;
    return new_filesystem("tmpfs", {{"mode", "1777"}, {"size", disk ? std::to_string(disk->count) : "100%"}},
                          attributes_for(access));
}

}  // namespace

Fd enter_shared_root(const Spec& spec, const GuestPlan& plan) {
    const Fd system = mount_share(microvm::system_tag, "loose", MS_RDONLY);
    // The least caching with which a file can be mapped for writing. Every name is looked up anew. Since
    // Linux 6.4 it takes directio too, which older kernels pass over, or a write to a full disk would
    // succeed.
    const Fd live = mount_share(microvm::live_tag, "mmap,directio", 0);
    const Fd root = new_filesystem("tmpfs", {{"mode", "755"}}, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC);
    lay(root, open_at(AT_FDCWD, "/", O_PATH), Path("/root"));

    std::vector<Path> apart{Path("/proc"), Path("/sys"), Path("/dev")};
    for (const GuestMount& mount : plan.mounts) apart.push_back(mount.target);
    lay_cached(system, root, Path(), apart);
    lay_kernel_files(plan, root);

    Fd unused_folder;
    for (const GuestMount& mount : plan.mounts) {
        const Access access{mount.write, mount.execute};
        Fd source = find_in(live, mount.target);
        if (!source && errno == ENOENT) continue;  // it was optional, and the host left it out
        check(source.get(), "find, in the guest,", mount.target.str());
        if (mount.target == Path(shared_memory) && mount.write) {
            lay(make_shared_memory(spec, access), root, mount.target);
            unused_folder = std::move(source);
            continue;
        }
        lay(clone_tree(source.get(), attributes_for(access), mount.target), root, mount.target);
    }
    make_read_only(root.get(), Path());

    // The initial RAM disk cannot be pivoted away from, only covered.
    constexpr std::string_view step = "enter the guest's root";
    check(fchdir(root.get()), step);
    check(mount(".", "/", nullptr, MS_MOVE, nullptr), step);
    check(chroot("."), step);
    check(chdir("/"), step);
    return unused_folder;
}

}  // namespace agentbox::guest
