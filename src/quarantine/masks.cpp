#include "quarantine/masks.hpp"

#include <array>

#include "git/config.hpp"
#include "plan/secret_files.hpp"
#include "workspace/relative_path.hpp"

namespace agentbox::quarantine {

std::vector<MaskFile> MaskFile::all_in(const Plan& plan) {
    std::vector<MaskFile> masks;
    for (size_t index = 0; index < plan.mounts.size(); ++index) {
        const Mount& mount = plan.mounts[index];
        if (mount.kind == MountKind::mask && mount.access.write) masks.push_back(MaskFile(plan, index));
    }
    return masks;
}

MaskFile::MaskFile(const Plan& plan, size_t index)
    : mount_(plan.mounts[index]), own_name_(scratch_name(index)), last_content_(mount_.content) {
    // Of those that hold it, the deepest comes last.
    for (size_t each = 0; each < index && mount_.in_place; ++each) {
        const Mount& holder = plan.mounts[each];
        if (!holder.shows_host_files() || !holder.target.contains(mount_.target)) continue;
        const std::string top = scratch_name(each) + (holder.kind == MountKind::overlay ? "/upper" : "");
        name_in_place_ = relative::join(top, mount_.target.below(holder.target));
    }
}

std::string MaskFile::locate(const Tree& scratch) const {
    return name_in_place_ && !scratch.inspect(own_name_).exists() ? *name_in_place_ : own_name_;
}

bool MaskFile::is_git_config() const {
    return !may_need_mask(host_path().parent().name(), host_path().name()) &&
           host_path().name().starts_with("config");
}

bool MaskFile::was_read(const Tree& scratch) const {
    const std::string path = locate(scratch);
    const Fd file = scratch.open(path, O_PATH);
    struct stat status {};
    if (!file || fstat(file.get(), &status) < 0 || !S_ISREG(status.st_mode) || status.st_atim.tv_sec == 0)
        return false;
    const std::string content = read_version(scratch, path).bytes.value_or("");
    utimensat(AT_FDCWD, descriptor_path(file.get()).c_str(),
              std::array<timespec, 2>{{{}, {0, UTIME_OMIT}}}.data(), 0);
    if (content.find(mask_placeholder) != std::string::npos) return true;
    return content == mount_.content &&
           !hides_only_comments(read_version(host_path()).bytes.value_or("?"), content);
}

std::optional<Version> MaskFile::take_write(const Tree& scratch, FileTime settled) {
    const std::string path = locate(scratch);
    if (scratch.inspect(path).modified > settled) return std::nullopt;
    // Looking must not pass for the command's reading.
    const Fd file = scratch.open(path, O_RDONLY | O_NONBLOCK | O_NOATIME);
    constexpr size_t largest = size_t{4} << 20;
    struct stat status {};
    const auto written = file && fstat(file.get(), &status) == 0 && S_ISREG(status.st_mode)
                             ? read_all(file.get(), largest)
                             : std::nullopt;
    if (!written || std::exchange(last_content_, *written) == *written || *written == mount_.content)
        return std::nullopt;

    const Version real = read_version(host_path());
    const std::string text = real.bytes.value_or("");
    const mode_t mode = real.entry.is_file() ? real.entry.mode : status.st_mode & ACCESSPERMS;
    if (!is_git_config()) return Version::of_text(unmask(host_path(), text, mount_.content, *written), mode);
    constexpr size_t most_changed_keys = 500;
    const git::Values changes =
        git::difference(git::Config(mount_.content).values(), git::Config(*written).values());
    return Version::of_text(changes.size() > most_changed_keys ? *written : git::with_values(text, changes),
                            mode);
}

}  // namespace agentbox::quarantine
