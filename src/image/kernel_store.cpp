#include "image/kernel_store.hpp"

#include <sys/file.h>

#include <cstdio>

#include "core/base/error.hpp"
#include "plan/resolve.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox::kernel {
namespace {

constexpr std::string_view format_name = "agentbox-kernel";
constexpr uint64_t format_version = 1;
constexpr size_t largest_manifest = size_t{64} << 10;

bool is_regular_file(const Path& path) {
    struct stat status {};
    return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

/// Whether `folder` is ours to replace: made by `install`, whatever has happened to it since, or empty.
bool holds_nothing_else(const Path& folder) {
    const Fd opened = open_at(AT_FDCWD, folder.str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    if (!opened) return errno == ENOENT;
    const std::vector<DirEntry> entries = list_directory(opened.get());
    const bool has_stranger = any_of(entries, [](const DirEntry& entry) {
        return !contains(std::array{"manifest", "kernel", "modules"}, entry.name);
    });
    return entries.empty() ||
           (!has_stranger && any_of(entries, [](const DirEntry& entry) { return entry.name == "manifest"; }));
}

void make_folder(const Path& folder, bool is_shared) {
    if (!is_shared) return make_private_directories(folder);
    if (access(folder.c_str(), F_OK) == 0) return;
    make_folder(folder.parent(), is_shared);
    if (mkdir(folder.c_str(), 0755) < 0 && errno != EEXIST) throw SystemError("create", errno, folder.str());
    check(chmod(folder.c_str(), 0755), "create", folder.str());
}

/// Readable by all, whatever the umask: QEMU runs as an unprivileged user. The folder keeps others out.
void write_durably(const Path& path, std::string_view bytes) {
    const Fd file = open_at(AT_FDCWD, path.str(), O_WRONLY | O_CREAT | O_EXCL, 0644);
    if (!file || fchmod(file.get(), 0644) < 0 || !try_write_all(file.get(), bytes) || fsync(file.get()) < 0)
        throw SystemError("write", errno, path.str());
}

std::string manifest_lines(const Origin& origin) {
    if (origin.kind != Origin::Kind::package)
        return origin.kind == Origin::Kind::installed ? "origin installed\n" : "origin files\n";
    return fmt::format("package {}\nversion {}\n", origin.package, origin.version);
}

void read_origin(std::string_view key, std::string_view value, Origin& origin) {
    if (key == "origin") origin.kind = value == "installed" ? Origin::Kind::installed : Origin::Kind::files;
    if (key == "package") origin = {Origin::Kind::package, std::string(value)};
    if (key == "version") origin.version = value;
}

}  // namespace

Staging::Staging(const Path& folder, bool is_shared)
    : path(folder.parent() / fmt::format(".{}.partial", folder.name())) {
    make_folder(folder.parent(), is_shared);
    lock_ = open_at(AT_FDCWD, folder.parent().str(), O_RDONLY | O_DIRECTORY);
    if (flock(check(lock_.get(), "lock", folder.parent().str()), LOCK_EX | LOCK_NB) < 0) {
        if (errno == EWOULDBLOCK) notice(fmt::format("waiting for another's lock on {}", folder.parent()));
        check(flock(lock_.get(), LOCK_EX), "lock", folder.parent().str());
    }
    remove_tree(AT_FDCWD, path.str());
    // One that is still there is another user's.
    check(mkdir(path.c_str(), S_IRWXU), "create", path.str());
    if (is_shared) check(chmod(path.c_str(), 0755), "create", path.str());
}

Staging::~Staging() {
    remove_tree(AT_FDCWD, path.str());
}

void require_trusted(const Path& path) {
    struct stat status {};
    struct stat root {};  // in a user namespace, root's files show another id
    check(lstat(path.c_str(), &status), "inspect", path.str());
    check(stat("/", &root), "inspect", "/");
    const auto refuse_if = [&](bool is_so, std::string_view cause, std::string_view remedy) {
        if (is_so) fail("a virtual machine would boot from {}, which {}; {}", path, cause, remedy);
    };
    refuse_if(S_ISLNK(status.st_mode), "is a symlink", "put the file itself there");
    refuse_if(status.st_uid != geteuid() && status.st_uid != 0 && status.st_uid != root.st_uid,
              "belongs to another user", "give it to root, or use one of your own");
    const bool is_others_group = status.st_gid != getegid() && status.st_gid != root.st_gid;
    refuse_if((status.st_mode & (is_others_group ? S_IWOTH | S_IWGRP : S_IWOTH)) != 0, "others can write to",
              "run 'chmod go-w' on it");
}

Path user_folder(const Host& host) {
    return host.own.data / "kernel";
}

Path system_folder() {
    return Path("/var/lib/agentbox/kernel");
}

std::optional<Prepared> open_prepared(const Path& folder) {
    if (access(folder.c_str(), F_OK) < 0) return std::nullopt;
    const auto damaged = [&](std::string_view cause) {
        return Error(fmt::format(
            "{} is no whole guest kernel: {}; make it anew with 'agentbox kernel prepare'", folder, cause));
    };
    const Path manifest_path = folder / "manifest";
    if (!is_regular_file(manifest_path)) throw damaged("it has no manifest");
    const auto manifest = read_file(AT_FDCWD, manifest_path.str(), largest_manifest);
    if (!manifest) throw damaged(SystemError("read", errno, manifest_path.str()).what());

    const auto version = keyed_number(*manifest, format_name);
    if (!version) throw damaged("its manifest names no format");
    if (*version != format_version) {
        fail(
            "the guest kernel in {} has format {}, and this agentbox reads {}; upgrade agentbox, or run "
            "'agentbox kernel prepare'",
            folder, *version, format_version);
    }
    Prepared prepared{.place = folder, .image = folder / "kernel"};
    for (const std::string_view line : split(*manifest, '\n')) {
        const auto words = split(trim(line), ' ');
        if (words.size() != 2) continue;
        if (words[0] == "release") prepared.release = words[1];
        read_origin(words[0], words[1], prepared.origin);
        if (words[0] != "module") continue;
        if (contains(words[1], '/')) throw damaged("a module's name holds a slash");
        prepared.modules.push_back(folder / "modules" / fmt::format("{}.ko", words[1]));
    }
    if (!is_regular_file(prepared.image)) throw damaged("it lacks the kernel");
    for (const Path& module : prepared.modules) {
        if (!is_regular_file(module)) throw damaged(fmt::format("it lacks {}", module.name()));
        require_trusted(module);
    }
    if (!prepared.modules.empty()) require_trusted(folder / "modules");
    require_trusted(manifest_path);
    require_trusted(prepared.image);
    return prepared;
}

Prepared choose(const Host& host, const std::string& setting, const Path& workspace) {
    if (!setting.empty()) {
        const Resolved named = resolve(*host.files, host.expand(setting, workspace).str());
        if (named.exists()) require_trusted(named.path);
        if (named.info.kind == FileKind::file) return {.place = named.path, .image = named.path};
        if (auto prepared = open_prepared(named.path)) return std::move(*prepared);
        fail("microvm.kernel: there is no {}; make it with 'agentbox kernel prepare --to DIR'", named.path);
    }
    for (const Path& folder : {user_folder(host), system_folder()}) {
        if (auto prepared = open_prepared(resolve(*host.files, folder.str()).path)) {
            require_trusted(prepared->place);
            return std::move(*prepared);
        }
    }
    fail("microvm isolation needs a guest kernel; run 'agentbox kernel prepare' once");
}

void check_destination(const Path& folder) {
    if (!holds_nothing_else(folder))
        fail("{} is something other than a guest kernel, and would be replaced; choose another place",
             folder);
    Path existing = folder.parent();
    while (access(existing.c_str(), F_OK) < 0 && errno == ENOENT) existing = existing.parent();
    if (access(existing.c_str(), W_OK | X_OK) < 0) {
        fail("{}; {}", SystemError("write to", errno, existing.str()).what(),
             folder == system_folder() ? "run this as root, or leave out --system" : "choose another place");
    }
}

Prepared install(const Contents& contents, const Path& folder, bool is_shared) {
    const Staging staging(folder, is_shared);
    check_destination(folder);
    make_folder(staging.path / "modules", is_shared);
    std::string manifest = fmt::format("{} {}\nrelease {}\n", format_name, format_version, contents.release);
    write_durably(staging.path / "kernel", contents.image);
    for (const auto& [name, bytes] : contents.modules) {
        write_durably(staging.path / "modules" / (name + ".ko"), bytes);
        manifest += fmt::format("module {}\n", name);
    }
    write_durably(staging.path / "manifest", manifest + manifest_lines(contents.origin));
    if (renameat2(AT_FDCWD, staging.path.c_str(), AT_FDCWD, folder.c_str(), RENAME_EXCHANGE) < 0) {
        // NFS and some others cannot exchange. There the old one goes first.
        if (errno == EINVAL) remove_tree(AT_FDCWD, folder.str());
        check(rename(staging.path.c_str(), folder.c_str()), "put the kernel in", folder.str());
    }
    return open_prepared(folder).value();
}

bool remove(const Path& folder) {
    if (access(folder.c_str(), F_OK) < 0) return false;
    check_destination(folder);
    const Staging staging(folder, false);
    check(rename(folder.c_str(), staging.path.c_str()), "remove", folder.str());
    return true;
}

}  // namespace agentbox::kernel
