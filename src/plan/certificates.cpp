// Adds certificates to the system's bundles and folders, for the programs that heed no variable, such as wget
// and apt. The host's files stay as they are.

#include <sys/stat.h>

#include <set>

#include "plan/draft.hpp"
#include "plan/root.hpp"
#include "plan/system_files.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr std::string_view bundles[] = {"/etc/ssl/certs/ca-certificates.crt",
                                        "/etc/ssl/certs/ca-bundle.crt",
                                        "/etc/ssl/cert.pem",
                                        "/etc/ssl/ca-bundle.pem",
                                        "/etc/pki/tls/certs/ca-bundle.crt",
                                        "/etc/pki/tls/cert.pem"};
/// The last is p11-kit's, through which Fedora's GnuTLS and NSS read.
constexpr std::string_view folders[] = {"/etc/ssl/certs", "/etc/pki/tls/certs",
                                        "/etc/pki/ca-trust/source/anchors"};

/// Nothing can be added to a read-only mount, so each that holds `path` gives way to its entries.
void make_room_for(Draft& draft, const Path& path) {
    std::vector<Mount>& mounts = draft.plan.mounts;
    for (;;) {
        const auto holder = std::ranges::find_if(mounts, [&](const Mount& mount) {
            const bool is_folder = mount.kind == MountKind::bind || mount.kind == MountKind::symlink;
            return is_folder && Path("/etc").contains(mount.target) && mount.target.contains(path.parent());
        });
        if (holder == mounts.end()) return;
        const Path place = holder->target;
        const Path source = resolve(draft.files, place.str()).path;
        mounts.erase(holder);
        for (const DirEntry& entry : draft.files.list(source)) {
            const Path target = place / entry.name;
            if (entry.kind == FileKind::symlink) {
                mounts.push_back({.kind = MountKind::symlink,
                                  .target = target,
                                  .content = draft.files.link_target(source / entry.name),
                                  .optional = true});
            } else if (entry.kind == FileKind::directory) {
                show_system_path(draft, target);
            } else {
                copy_system_file(draft, target);
            }
        }
    }
}

void put_file(Draft& draft, const Path& path, std::string content) {
    // An image is filled in around the plan's own files.
    if (!draft.root) make_room_for(draft, path);
    std::erase_if(draft.plan.mounts, [&](const Mount& mount) { return mount.target == path; });
    draft.add_file(path, std::move(content));
}

}  // namespace

void plan_certificates(Draft& draft, const PlanAdditions& additions) {
    if (additions.certificates.empty()) return;
    const FilesInRoot files(draft.files, draft.root.value_or(Path()));
    std::string all;
    for (const auto& [name, certificate] : additions.certificates) all += certificate;
    for (const std::string_view bundle : bundles) {
        const Resolved found = resolve(files, bundle);
        // A root caller could read more than its sandbox may.
        if (found.info.kind != FileKind::file || (found.info.mode & S_IROTH) == 0) continue;
        const auto own = draft.root ? files.read(found.path) : read_public_file(draft, found);
        if (own) put_file(draft, Path(bundle), *own + '\n' + all);
    }
    for (const std::string_view folder : folders) {
        const Resolved found = resolve(files, folder);
        if (!found.is_folder()) continue;
        std::set<std::string> taken;
        for (const DirEntry& entry : files.list(found.path)) taken.insert(entry.name);
        for (const auto& [wanted, certificate] : additions.certificates) {
            // OpenSSL counts up from HASH.0, and stops at the first gap.
            const std::string hash = wanted.substr(0, wanted.find('.'));
            std::string name = hash + ".0";
            for (int number = 1; !taken.insert(name).second; ++number)
                name = fmt::format("{}.{}", hash, number);
            put_file(draft, Path(folder) / name, certificate);
        }
    }
}

}  // namespace agentbox
