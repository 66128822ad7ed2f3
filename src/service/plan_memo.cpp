#include "service/plan_memo.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "isolation/wire.hpp"
#include "plan/callers_settings.hpp"
#include "plan/sensitive.hpp"
#include "sys/text.hpp"

namespace agentbox::service {
namespace {

using namespace std::chrono_literals;

struct Look {
    std::string state;  ///< empty for what cannot be reached
    std::optional<FileTime> settled_at;
};

/// Every change to a file or to a folder's entries moves its ctime, which nobody can set.
Look look_at(const std::string& path, bool with_entries) {
    struct statx status {};
    constexpr int flags = AT_SYMLINK_NOFOLLOW | AT_STATX_FORCE_SYNC;  // not from a network's cache
    if (statx(AT_FDCWD, path.c_str(), flags, STATX_BASIC_STATS | STATX_BTIME, &status) < 0)
        return {errno == ENOENT ? "" : std::to_string(errno)};
    wire::Writer writer;
    writer(status.stx_dev_major, status.stx_dev_minor, status.stx_ino, status.stx_btime.tv_sec,
           status.stx_btime.tv_nsec, status.stx_mode, status.stx_uid, status.stx_gid, status.stx_rdev_major,
           status.stx_rdev_minor);
    // A device has no content, and other programs do move the times of /dev/null.
    if (S_ISCHR(status.stx_mode) || (S_ISDIR(status.stx_mode) && !with_entries))
        return {std::move(writer.bytes)};
    const statx_timestamp time = status.stx_ctime;
    writer(time.tv_sec, time.tv_nsec);
    // File times move in ticks, of whole seconds on some filesystems. A change within one keeps its time.
    const auto tick = time.tv_nsec == 0 ? 2000ms : 50ms;
    return {std::move(writer.bytes), FileTime(time.tv_sec * 1s + time.tv_nsec * 1ns + tick)};
}

// They decide which cached packages are private, and which configuration git reads.
constexpr std::string_view tool_settings[] = {"GO*",    "[nN][pP][mM]_*", "PIP_*",   "UV_*",
                                              "YARN_*", "POETRY_*",       "MAVEN_*", "ORG_GRADLE_*",
                                              "DENO_*", "GIT_CONFIG_*"};

/// Besides the terminal and the locale, these are all the variables that planning heeds.
std::map<std::string, std::string> paths_in_environment(const Host& host) {
    std::map<std::string, std::string> variables;
    for (const auto& [name, value] : host.environment) {
        const bool is_shells_own = name == "_" || name == "OLDPWD";
        if (name == "PATH" || name == "JAVA_TOOL_OPTIONS" || (value.starts_with('/') && !is_shells_own))
            variables.emplace(name, value);
    }
    return variables;
}

}  // namespace

class PlanMemo::Witness final : public FileView {
public:
    Witness(const FileView& files, PlanMemo& memo) : files_(files), memo_(memo) {}

    FileInfo info(const Path& path) const override {
        // One stamp of the folder vouches for all the names that it lacks.
        const bool is_missing = look_at(path.str(), false).state.empty();
        is_missing && !is_kernel_path(path) ? stamp_entries(path.parent()) : stamp(path.str(), false);
        return files_.info(path);
    }
    std::string link_target(const Path& path) const override {
        stamp(path.str(), false);
        return files_.link_target(path);
    }
    std::vector<DirEntry> list(const Path& folder) const override {
        if (is_kernel_path(folder)) memo_.is_settled_ = false;  // its times do not follow its entries
        stamp_entries(folder);
        return files_.list(folder);
    }
    bool is_closed(const Path& folder) const override {
        stamp_entries(folder);
        return files_.is_closed(folder);
    }
    std::optional<std::string> read(const Path& path) const override {
        stamp(path.str(), false);
        return files_.read(path);
    }
    std::optional<std::string> read_start(const Path& path) const override {
        stamp(path.str(), false);
        return files_.read_start(path);
    }
    std::optional<std::string> read_large(const Path& path) const override {
        stamp(path.str(), false);
        return files_.read_large(path);
    }

private:
    void stamp_entries(const Path& folder) const {
        stamp(folder.str(), true);
        if (files_.info(folder).kind == FileKind::symlink) stamp(fmt::format("{}/.", folder), true);
    }

    void stamp(const std::string& path, bool with_entries) const {
        const auto known = memo_.stamps_.find(path);
        if (known != memo_.stamps_.end() && (known->second.with_entries || !with_entries)) return;
        Look look = look_at(path, with_entries);
        if (look.settled_at > start_) memo_.is_settled_ = false;
        if (known != memo_.stamps_.end() && !look.state.starts_with(known->second.state))
            memo_.is_settled_ = false;
        memo_.stamps_[path] = {std::move(look.state), with_entries};
    }

    const FileView& files_;
    PlanMemo& memo_;
    const FileTime start_ = std::chrono::system_clock::now();
};

PlanMemo::PlanMemo(const Policy& policy, const Host& host, const std::string& id,
                   const Provisions& provisions)
    : paths_in_environment_(paths_in_environment(host)), current_folder_(host.current_folder) {
    const Witness witness(*host.files, *this);
    Host witnessed = host;
    witnessed.files = &witness;
    plan_ = make_plan(policy, witnessed, id, provisions);
    for (const Mount& mount : plan_.mounts) {
        if (mount.kind != MountKind::alias) witness.info(mount.source);
    }
}

void PlanMemo::check_stamps() {
    has_changed_ = has_changed_ || any_of(stamps_, [](const auto& entry) {
                       return look_at(entry.first, entry.second.with_entries).state != entry.second.state;
                   });
}

std::optional<Plan> PlanMemo::recall(const Policy& policy, const Host& host,
                                     const Provisions& provisions) && {
    if (!is_settled_ || has_changed_ || plan_.commands.is_restricted ||
        host.current_folder != current_folder_ || paths_in_environment(host) != paths_in_environment_ ||
        !adopt_callers_settings(plan_, policy, host, provisions)) {
        return std::nullopt;
    }
    plan_.limits.wanted.timeout = policy.limits.timeout;
    plan_.limits.wanted.output = policy.limits.output;
    return std::move(plan_);
}

}  // namespace agentbox::service
