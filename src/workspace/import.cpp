#include "workspace/import.hpp"

#include "core/base/error.hpp"
#include "plan/resolve.hpp"
#include "plan/sensitive.hpp"
#include "sys/text.hpp"
#include "workspace/content.hpp"
#include "workspace/places.hpp"
#include "workspace/records.hpp"
#include "workspace/relative_path.hpp"

namespace agentbox {
namespace {

/// The plan has masks only for what existed at the start, in a place that the sandbox is shown.
std::vector<Path> hidden_now(const Plan& plan, const Policy& policy, const Host& host) {
    const Path& workspace = plan.workspace.host_path;
    std::vector<Path> paths;
    for (const std::string& written : policy.filesystem.hide) {
        const Path pattern = host.expand(written, workspace);
        const Path& base = workspace.contains(pattern) ? workspace : host.home;
        for (const Path& match : expand_glob(*host.files, pattern, base)) {
            const Resolved found = resolve(*host.files, match.str());
            const auto is_planted = [&](const Path& link) { return is_in_reach(link, plan); };
            if (!any_of(found.links, is_planted)) paths.push_back(found.path);
        }
    }
    if (!policy.filesystem.mask_secrets) return paths;
    for (const DirEntry& entry : host.files->list(workspace)) {
        const Path path = workspace / entry.name;
        const auto grants_it = [&](const Mount& mount) {
            return mount.kind == MountKind::bind && mount.source == path;
        };
        if (entry.kind == FileKind::file && is_secret_file_name(entry.name) &&
            !any_of(plan.mounts, grants_it))
            paths.push_back(path);
    }
    return paths;
}

std::vector<Path> withheld_paths(const Plan& plan, const Policy& policy, const Host& host,
                                 const SensitivePaths& sensitive) {
    std::vector<Path> paths = hidden_now(plan, policy, host);
    paths.insert(paths.end(), plan.workspace.masked.begin(), plan.workspace.masked.end());
    for (const Mount& mount : plan.mounts) {
        if (mount.kind == MountKind::mask && !mount.source.is_root()) paths.push_back(mount.source);
    }
    paths.insert(paths.end(), sensitive.own_state.begin(), sensitive.own_state.end());
    if (!policy.filesystem.allow_sensitive)
        paths.insert(paths.end(), sensitive.key_stores.begin(), sensitive.key_stores.end());
    return paths;
}

struct Gatherer {
    Import& found;
    const Tree& tree;
    const std::vector<Path>& withheld;
    uint64_t room;

    void add(const std::string& path) {
        const Path on_host = found.folder / path;
        if (contains(withheld, on_host)) return leave_out(on_host, "it is masked");
        Entry entry = tree.inspect(path);
        if (entry.is_special()) return leave_out(on_host, explain(Concern::special_file));
        if (entry.is_unreachable || (entry.is_file() && !tree.open_file(path)))
            throw SystemError("read", EACCES, on_host.str());
        if (!entry.exists()) return;
        if (is_too_deep(path)) fail("{} is nested too deeply; copy a folder closer to it", on_host);
        if (weight_of(path, entry) > room)
            fail("it has more paths than changes.max_files allows; raise that, or copy less");
        room -= weight_of(path, entry);
        entry.mode &= ACCESSPERMS;
        found.entries.emplace(path, Change{.after = entry});
        if (!entry.is_folder()) return;
        const auto names = tree.list(path);
        if (!names) throw SystemError("list the folder", EACCES, on_host.str());
        for (const std::string& name : *names) add(relative::join(path, name));
    }

    void leave_out(const Path& path, std::string_view reason) const {
        constexpr size_t most_named = 30;
        if (found.notices.size() < most_named)
            found.notices.push_back(fmt::format("left out {}: {}", path, reason));
    }
};

}  // namespace

Import plan_import(const std::string& source, const Plan& plan, const Policy& policy, const Host& host) {
    const Resolved found = resolve(*host.files, source);
    for (const Path& link : found.links) {
        if (is_in_reach(link, plan)) fail("{} is a symlink; if you mean {}, name that", link, found.path);
    }
    if (!found.exists()) throw SystemError("read", found.closed_folder ? EACCES : ENOENT, found.path.str());
    const SensitivePaths sensitive(host, *host.files);
    const auto objection = sensitive.objection(found.path);
    if (objection && (!policy.filesystem.allow_sensitive || found.path.is_root()))
        fail("{} {}; copy less, or start the sandbox with --allow-sensitive", found.path, *objection);
    const std::vector<Path> withheld = withheld_paths(plan, policy, host, sensitive);
    if (any_of(withheld, [&](const Path& top) { return top.contains(found.path); }))
        fail("{} is masked in this sandbox, and stays so", found.path);

    Import planned{found.path.parent()};
    const Fd folder = open_without_symlinks(AT_FDCWD, planned.folder.str(), O_PATH | O_DIRECTORY);
    const Tree tree(check(folder.get(), "open the folder", planned.folder.str()));
    Gatherer{planned, tree, withheld, policy.changes.max_files.value_or(UINT64_MAX)}.add(
        std::string(found.path.name()));
    if (planned.entries.empty()) fail("{} is neither a file nor a folder", found.path);
    return planned;
}

void pack_import(const Tree& folder, const std::string& manifest, int stream) {
    const auto write = [&](std::string_view bytes) {
        if (!try_write_all(stream, bytes)) throw SystemError("write to the sandbox", errno);
    };
    const uint64_t length = manifest.size();
    write({reinterpret_cast<const char*>(&length), sizeof length});
    write(manifest);
    for (const auto& [path, entry] : decode_changes(manifest)) {
        if (!entry.after.is_file()) continue;
        const Fd file = folder.open_file(path);
        Content{check(file.get(), "read", path), 0, entry.after.size}.for_each_block(write);
    }
}

}  // namespace agentbox
