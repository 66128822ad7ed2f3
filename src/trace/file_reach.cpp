#include "trace/file_reach.hpp"

#include "host/permissions.hpp"
#include "plan/resolve.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

class Reader {
public:
    Reader(const Plan& plan, const Host& host, const InsideFiles& files)
        : plan_(plan), host_(host), files_(files) {}

    bool may_read(const Resolved& found) const {
        const auto is_closed_above = [&](const Path& path) {
            for (Path up = path.parent(); !up.is_root(); up = up.parent()) {
                if (!may(up, X_OK)) return true;
            }
            return false;
        };
        return !any_of(found.links, is_closed_above) && !is_closed_above(found.path) && may(found.path, R_OK);
    }

private:
    bool may(const Path& path, int rights) const {
        const Place place = files_.place_of(path);
        if (!place.host_path) return true;
        const FileInfo file = host_.files->info(*place.host_path);
        if (file.kind == FileKind::missing) return true;  // made to hold a mount
        const Mount* mount = place.mount;
        std::optional<Owner> other;
        if (plan_.identity.is_other_user)
            other = mount != nullptr && mount->act_as ? *mount->act_as : plan_.identity.outside;

        const MountKind kind = mount != nullptr ? mount->kind : MountKind::bind;
        const bool is_remade = kind == MountKind::copy || kind == MountKind::overlay;
        if (is_remade && place.path == mount->target) return true;
        if (kind != MountKind::copy) return file_permits(*place.host_path, rights, other);
        // Init, whose capabilities cover the sandbox's own files, makes the copy. That keeps the mode, but
        // belongs to the sandbox.
        const int to_copy = file.kind == FileKind::directory ? R_OK | X_OK : R_OK;
        const bool is_copied =
            file.owner == other.value_or(host_.caller) || file_permits(*place.host_path, to_copy, other);
        return is_copied && (file.mode & (rights == R_OK ? S_IRUSR : S_IXUSR)) != 0;
    }

    const Plan& plan_;
    const Host& host_;
    const InsideFiles& files_;
};

bool is_device_without_effect(const Place& place, const FileInfo& file) {
    struct stat status {};
    return file.kind == FileKind::other && place.mount != nullptr && place.mount->kind != MountKind::device &&
           lstat(place.host_path->c_str(), &status) == 0 && !S_ISFIFO(status.st_mode);
}

}  // namespace

Reach reach(const Plan& plan, const Host& host, const std::string& inside, const Path& host_path, Use use) {
    const InsideFiles files(plan, *host.files);
    const Resolved found = resolve(files, inside);
    const Place place = files.place_of(found.path);
    const bool is_same = place.host_path == host_path;
    if (is_same && place.is_masked()) return Reach::masked;
    if (!found.exists()) return Reach::absent;
    if (!is_same) return Reach::another_file;
    if (!files.allows(found.path, use, found.is_folder()) || is_device_without_effect(place, found.info))
        return Reach::walled_off;
    return use != Use::read || Reader(plan, host, files).may_read(found) ? Reach::reached
                                                                         : Reach::not_permitted;
}

}  // namespace agentbox
