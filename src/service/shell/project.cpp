#include "service/shell/project.hpp"

#include "plan/git.hpp"
#include "plan/project_record.hpp"
#include "plan/resolve.hpp"
#include "plan/sensitive.hpp"
#include "plan/write_log.hpp"
#include "service/control/registry.hpp"
#include "service/shell/caller.hpp"
#include "sys/sha256.hpp"
#include "sys/text.hpp"

namespace agentbox::service {
namespace {

/// A symlink among the control sockets, named PID-STARTED-DIGEST, whose target is the project.
class Tie {
public:
    Tie(const Caller& caller, const std::string& written)
        : folder_(Registry(Registry::IfMissing::create).open_subfolder("callers")),
          name_(fmt::format("{}-{}-{}", caller.pid, caller.started,
                            sha256(fmt::format("{} {}", caller.folder_inode, written)))) {}

    std::optional<Path> project() const {
        const std::optional<std::string> target = read_link(folder_.get(), name_);
        return target ? std::optional(Path(*target)) : std::nullopt;
    }

    /// False if another command was quicker.
    bool make(const Path& project) const {
        forget_the_dead();
        if (symlinkat(project.c_str(), folder_.get(), name_.c_str()) == 0) return true;
        if (errno != EEXIST) throw SystemError("note the caller's project", errno);
        return false;
    }

private:
    void forget_the_dead() const {
        for (const DirEntry& entry : list_directory(folder_.get())) {
            const auto pid =
                static_cast<pid_t>(parse_unsigned(entry.name.substr(0, entry.name.find('-'))).value_or(0));
            if (!entry.name.starts_with(fmt::format("{}-{}-", pid, start_time_of(pid))))
                unlinkat(folder_.get(), entry.name.c_str(), 0);
        }
    }

    Fd folder_;
    std::string name_;
};

class Search {
public:
    explicit Search(const Host& host) : host_(host), sensitive_(host) {}

    /// A repository that a sandbox may have made would join folders, or part one from its protections.
    std::optional<Path> repository_around(const Path& here) const {
        for (Path up = here; !up.is_root() && may_be_project(up, here); up = up.parent()) {
            if (!repository_at(host_, up)) continue;
            const FileInfo entry = host_.files->info(up / ".git");
            if (ProjectRecord(host_, up).repository == entry.inode ||
                !write_log::was_open(host_, up, entry.changed))
                return up;
        }
        return std::nullopt;
    }

    bool is_refused(const Path& folder) const { return sensitive_.objection(folder).has_value(); }

private:
    /// Git, too, distrusts what another user has made, as in /tmp.
    bool may_be_project(const Path& folder, const Path& here) const {
        const FileInfo info = host_.files->info(folder);
        return !is_refused(folder) && !is_system_folder(folder) && (info.mode & S_ISVTX) == 0 &&
               info.owner.uid == host_.files->info(here).owner.uid;
    }

    const Host& host_;
    SensitivePaths sensitive_;
};

}  // namespace

Project choose_project(const Host& host, const std::string& written, bool is_hook) {
    if (written.starts_with('/') || written.starts_with('~'))
        return {resolve(*host.files, host.expand(written, Path()).str()).path};
    const Caller caller = find_caller(is_hook);
    const Tie tie(caller, written);
    if (const auto tied = tie.project()) return {*tied, true};
    if (!host.current_folder) fail("the current folder no longer exists; change to another");

    // The model may choose where a command starts, even the first, but not where its agent stands.
    const Path from = is_hook ? caller.folder.value_or(*host.current_folder) : *host.current_folder;
    const Search search(host);
    const Path top = written.empty() ? search.repository_around(from).value_or(from)
                                     : resolve(*host.files, written, from).path;
    // A program that stands elsewhere and names us outright picks each command's project on purpose.
    const bool works_there = is_hook || (caller.folder && top.contains(*caller.folder));
    if (!works_there || search.is_refused(top) || tie.make(top)) return {top};
    return {tie.project().value_or(top), true};
}

}  // namespace agentbox::service
