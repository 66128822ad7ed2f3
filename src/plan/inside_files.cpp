#include "plan/inside_files.hpp"

#include "sys/text.hpp"

namespace agentbox {
namespace {

bool grants(const PathRule& rule, Use use, bool is_folder) {
    switch (rule.kind) {
        case PathRule::Kind::list: return use == Use::read && is_folder;
        case PathRule::Kind::device: return use != Use::execute;
        case PathRule::Kind::socket: return false;
        case PathRule::Kind::files: break;
    }
    return use == Use::read || (use == Use::write ? rule.access.write : rule.access.execute);
}

}  // namespace

Place InsideFiles::place_of(const Path& path) const {
    Place place{path};
    for (const Mount& mount : plan_.mounts) {
        if (mount.kind == MountKind::alias && mount.target.contains(path))
            place.path = path.rebased(mount.target, mount.source);
    }
    for (const Mount& mount : plan_.mounts) {
        if (!mount.target.contains(place.path)) continue;
        switch (mount.kind) {
            case MountKind::alias:
            case MountKind::pin:
            case MountKind::divert:
            case MountKind::shadow:
            case MountKind::symlink: break;
            case MountKind::mask:
            case MountKind::protect:
                if (!place.is_masked()) place.cover = &mount;
                break;
            default:
                if (place.mount == nullptr || place.mount->target.contains(mount.target))
                    place.mount = &mount;
        }
    }
    if (place.mount == nullptr) {
        if (!plan_.abilities.has_namespaces) place.host_path = path;
    } else if (place.mount->shows_host_files() || place.mount->kind == MountKind::device) {
        place.host_path = place.path.rebased(place.mount->target, place.mount->source);
    }
    return place;
}

const PathRule* InsideFiles::rule_for(const Path& path, Use use, bool is_folder) const {
    const Path real = place_of(path).path;
    const PathRule* deepest = nullptr;
    for (const PathRule& rule : plan_.landlock.rules) {
        if (!rule.path.contains(real) || !grants(rule, use, is_folder)) continue;
        if (deepest == nullptr || deepest->path.contains(rule.path)) deepest = &rule;
    }
    return deepest;
}

bool InsideFiles::allows(const Path& path, Use use, bool is_folder) const {
    // A guest's files are held by the mounts around it.
    if (!plan_.abilities.has_guest && rule_for(path, use, is_folder) == nullptr) return false;
    if (!plan_.abilities.has_namespaces) return true;
    const Place place = place_of(path);
    if (place.is_masked()) return false;
    if (use == Use::read) return true;
    if (place.mount == nullptr) return false;
    if (use == Use::execute) return place.mount->access.execute;
    const bool is_device = place.mount->kind == MountKind::device || place.mount->kind == MountKind::devpts;
    return is_device || (place.mount->access.write && place.cover == nullptr);
}

std::vector<Path> InsideFiles::places_of(const Path& host_path) const {
    if (!plan_.abilities.has_namespaces) return {host_path};
    std::vector<Path> places;
    for (const Mount& mount : plan_.mounts) {
        if ((mount.shows_host_files() || mount.kind == MountKind::device) && mount.source.contains(host_path))
            places.push_back(host_path.rebased(mount.source, mount.target));
    }
    return places;
}

const Mount* InsideFiles::symlink_at(const Path& path) const {
    for (const Mount& mount : plan_.mounts) {
        if (mount.kind == MountKind::symlink && mount.target == path) return &mount;
    }
    return nullptr;
}

FileInfo InsideFiles::info(const Path& path) const {
    const Place place = place_of(path);
    const auto made_up = [&](FileKind kind) { return FileInfo{kind, plan_.identity.outside, ACCESSPERMS}; };
    if (place.is_masked()) {
        if (place.cover->target != place.path) return {};
        const bool is_folder = place.host_path && host_.info(*place.host_path).kind == FileKind::directory;
        return {is_folder ? FileKind::directory : FileKind::file, plan_.identity.outside};
    }
    if (place.host_path) {
        const FileInfo found = host_.info(*place.host_path);
        const bool is_special = found.kind == FileKind::socket || found.kind == FileKind::other;
        const bool is_left_out = is_special && place.mount != nullptr && place.mount->kind == MountKind::copy;
        if (found.kind != FileKind::missing && !is_left_out) return found;
    } else if (place.mount != nullptr && place.mount->target == place.path) {
        return made_up(place.mount->kind == MountKind::file ? FileKind::file : FileKind::directory);
    }
    if (symlink_at(place.path) != nullptr) return made_up(FileKind::symlink);
    const bool leads_to_mount =
        any_of(plan_.mounts, [&](const Mount& mount) { return place.path.contains(mount.target); });
    return leads_to_mount ? made_up(FileKind::directory) : FileInfo();
}

std::string InsideFiles::link_target(const Path& path) const {
    const Place place = place_of(path);
    if (place.host_path && host_.info(*place.host_path).kind == FileKind::symlink)
        return host_.link_target(*place.host_path);
    const Mount* link = symlink_at(place.path);
    return link != nullptr ? link->content : "";
}

std::vector<DirEntry> InsideFiles::list(const Path& folder) const {
    const Place place = place_of(folder);
    return place.host_path && !place.is_masked() ? host_.list(*place.host_path) : std::vector<DirEntry>();
}

std::optional<std::string> InsideFiles::read(const Path& path) const {
    const Place place = place_of(path);
    return place.host_path && !place.is_masked() ? host_.read(*place.host_path) : std::nullopt;
}

std::optional<std::string> InsideFiles::read_start(const Path& path) const {
    const Place place = place_of(path);
    return place.host_path && !place.is_masked() ? host_.read_start(*place.host_path) : std::nullopt;
}

}  // namespace agentbox
