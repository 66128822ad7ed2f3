#include "service/named/host_follower.hpp"

#include "sys/notice.hpp"

namespace agentbox::service {
namespace {

std::vector<Path> names_of(const Mount& overlay, const Plan& plan) {
    std::vector<Path> names{overlay.target};
    for (const Mount& mount : plan.mounts) {
        if (mount.kind == MountKind::alias && mount.source.contains(overlay.target))
            names.push_back(overlay.target.rebased(mount.source, mount.target));
    }
    return names;
}

std::optional<std::string> index_in(const Mount& overlay, const WorkspacePlan& workspace) {
    const Path index =
        (workspace.repository ? workspace.repository->git_folder : workspace.host_path / ".git") / "index";
    if (!overlay.source.contains(index)) return std::nullopt;
    return std::string(index.below(overlay.source));
}

}  // namespace

HostFollower::HostFollower(Supervisor& supervisor) : supervisor_(supervisor) {
    const Plan& plan = supervisor.plan();
    Sandbox& sandbox = supervisor.sandbox();
    for (const Mount& mount : plan.mounts) {
        if (mount.kind != MountKind::overlay) continue;
        const int view = sandbox.handles().overlay_tops.at(overlays_.size()).get();
        overlays_.push_back({mount.source,
                             names_of(mount, plan),
                             {LiveOverlay(plan, mount, view, sandbox.handles().scratch.get()),
                              index_in(mount, plan.workspace)}});
    }
    after_command();  // set-up makes copies too
}

void HostFollower::before_command(bool has_processes) {
    if (overlays_.empty()) return;
    if (std::exchange(had_processes_, has_processes) || has_processes) after_command();
    const FilesInUse files = find_files_in_use(has_processes);
    supervisor_.sandbox().drop_unused_names();
    const std::map<Path, FileTime> merged = supervisor_.services().changes().take_merged();
    for_each_overlay([&](Overlay& overlay) {
        for (const auto& [file, written] : merged) {
            if (overlay.source.contains(file))
                overlay.follower.note_merged(std::string(file.below(overlay.source)), written);
        }
        InUse in_use = files.below(overlay.tops);
        if (!has_processes) in_use.written.clear();
        for (const std::string& folder : overlay.follower.catch_up(in_use)) {
            notice(fmt::format(
                "the host has made or replaced {} while the sandbox has it in use, so it shows as it was; {}",
                overlay.tops.front() / folder,
                has_processes ? "end the processes that use it" : "start the sandbox again"));
        }
    });
}

void HostFollower::after_command() {
    for_each_overlay([](Overlay& overlay) { overlay.follower.note_copies(); });
}

void HostFollower::accompany(const Fd& connection) {
    if (overlays_.empty()) return;
    clients_.emplace_back(check(fcntl(connection.get(), F_DUPFD_CLOEXEC, 0), "hold a socket"));
}

void HostFollower::watch(Poller& poller, bool has_processes) {
    clients_.remove_if([](const Fd& client) { return !client; });
    for (Fd& client : clients_) {
        poller.on_events(client.get(), POLLRDHUP, [this, &client, has_processes] {
            const FilesInUse files = find_files_in_use(has_processes);
            for_each_overlay(
                [&](Overlay& overlay) { overlay.follower.note_applied(files.below(overlay.tops)); });
            client.reset();
        });
    }
}

FilesInUse HostFollower::find_files_in_use(bool has_processes) const {
    // gVisor keeps open the files that it has seen last.
    if (!has_processes && !supervisor_.plan().abilities.keeps_files_open) return {};
    return FilesInUse(supervisor_.sandbox().init_pid());
}

/// Both sides may be writing meanwhile, and that must not end the sandbox.
void HostFollower::for_each_overlay(const std::function<void(Overlay&)>& step) {
    for (Overlay& overlay : overlays_) {
        try {
            step(overlay);
        } catch (const SystemError& error) {
            if (error.code == ENOENT) continue;
            notice(fmt::format("{} may lag behind the host: {}", overlay.tops.front(), error.what()));
        }
    }
}

}  // namespace agentbox::service
