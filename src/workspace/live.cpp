#include "workspace/live.hpp"

#include <thread>

#include "sys/text.hpp"
#include "workspace/collect.hpp"
#include "workspace/import.hpp"

namespace agentbox {
namespace {

using Kind = LiveRequest::Kind;
using Pause = std::function<void(bool)>;

bool are_alike(const Changes& first, const Changes& second) {
    return std::ranges::equal(first, second, [](const auto& a, const auto& b) {
        return a.first == b.first && a.second.after.looks_like(b.second.after);
    });
}

/// One request for the changes.
class Snapshotter {
public:
    Snapshotter(LivingWorkspace& live, const LiveRequest& request)
        : live_(live),
          request_(request),
          limits_(limits_of_one_run(live.policy.changes, live.policy)),
          summary_(describe_run(live.plan.id, live.plan, live.policy, live.host)) {
        const WorkspaceMode mode = live.plan.workspace.mode;
        if (live.baseline == nullptr) {
            fail("this sandbox's workspace is {}, so {}; start it with --workspace-mode cow", name_of(mode),
                 mode == WorkspaceMode::read_only ? "it has no changes" : "no changes are tracked");
        }
        if (request_.kind == Kind::apply && live.baseline->host_tree() == nullptr)
            fail("this sandbox's workspace began empty, so there is nothing to apply to; use `agentbox cp`");
    }
    Snapshotter(const Snapshotter&) = delete;
    ~Snapshotter() { drop_folder(); }

    /// Most sandboxes are at rest, and pausing is not free of effects: a shell may see its job stop.
    LiveReply take(const Pause& pause) {
        if (attempt()) return reply();
        pause(true);
        const auto resume = [](const Pause* paused) { (*paused)(false); };
        const std::unique_ptr<const Pause, decltype(resume)> at_the_end(&pause);
        // A signal takes a moment to arrive.
        for (const int patience : {10, 50, 250, 1000}) {
            std::this_thread::sleep_for(std::chrono::milliseconds(patience));
            if (attempt()) return reply();
        }
        fail("{}", obstacle_);
    }

    /// Learns from the snapshot what the client has applied.
    void settle() {
        if (request_.kind != Kind::apply) return;
        KeptRun rest(open_at(AT_FDCWD, folder_->str(), O_RDONLY | O_DIRECTORY), KeptRun::Use::write);
        rest.clean_up_workspace();
        std::erase_if(changes_, [&](const auto& change) { return rest.changes().contains(change.first); });
        live_.baseline->note_applied(changes_, summary_.git_folder.has_value(), *stored_);
        live_.reviewed.note_applied(changes_, rest.changes());
    }

private:
    Baseline::Found compare() const {
        Baseline::Found found = live_.baseline->compare(limits_.max_files.value_or(UINT64_MAX));
        if (!found.is_complete)
            fail("there are more changes than changes.max_files allows; remove some in the sandbox");
        if (request_.is_for_agent) live_.baseline->drop_unseen(found, live_.plan);
        return found;
    }

    /// True if the sandbox's files were the same before and after they were read.
    bool attempt() {
        drop_folder();
        try {
            review_and_store(compare());
            obstacle_ = "the sandbox keeps writing although it was paused; end its processes, or stop it";
            return are_alike(changes_, compare().changes) && is_stored_as_scanned();
        } catch (const SystemError& error) {  // perhaps for a file that has just gone
            obstacle_ = error.what();
            return false;
        }
    }

    void review_and_store(Baseline::Found found) {
        const OpenChangedFile open_changed = [&](const std::string& path) {
            return found.open_changed(path);
        };
        Sources sources = sources_of(live_.plan, live_.host);
        review_found(found, open_changed, sources, live_.plan, live_.policy, limits_, live_.host);
        changes_ = std::move(found.changes);
        summary_.kept = std::chrono::system_clock::now();
        summary_.git_folder = found.git_folder;
        if (request_.kind == Kind::list) return;
        folder_ = ChangeStore(live_.host.own)
                      .lend(summary_, changes_, open_changed, found.host_tree(), limits_.max_size);
        stored_.emplace(open_at(AT_FDCWD, folder_->str(), O_RDONLY | O_DIRECTORY), KeptRun::Use::read);
    }

    /// The scan and the store each read a file, and a writer can leave its size and time as they were.
    bool is_stored_as_scanned() {
        if (!stored_ || !limits_.hold_findings) return true;
        KeptRun& stored = *stored_;
        TextParser parser;
        return !any_of(stored.changes(), [&](const Changes::value_type& entry) {
            const auto& [path, change] = entry;
            return !change.held && change.after.is_file() &&
                   !stored.scan_stored(parser, path, change).empty();
        });
    }

    LiveReply reply() {
        if (!folder_ || !stored_) return {.manifest = encode_listing(summary_, changes_)};
        LiveReply reply{.folder = folder_->str()};
        if (request_.is_review) live_.reviewed.note_shown(*stored_, request_.named, request_.excluded);
        if (request_.kind == Kind::apply) reply.unreviewed = live_.reviewed.changed_since(*stored_);
        return reply;
    }

    void drop_folder() {
        stored_.reset();
        if (folder_) remove_tree(AT_FDCWD, std::exchange(folder_, {})->str());
    }

    LivingWorkspace& live_;
    const LiveRequest& request_;
    ChangesPolicy limits_;
    RunSummary summary_;
    Changes changes_;
    std::optional<Path> folder_;
    std::optional<KeptRun> stored_;  ///< as it was before the client had it
    std::string obstacle_;
};

LiveReply copy_out(const LivingWorkspace& live, const LiveRequest& request) {
    const PlannedExport planned =
        plan_copy_out(request.inside, request.on_host, live.plan, live.policy, live.host);
    const bool has_mounts = live.plan.abilities.has_namespaces;
    const Fd on_host = has_mounts ? Fd() : open_without_symlinks(AT_FDCWD, planned.top.str(), O_PATH);
    const int top = has_mounts ? live.tops.at(static_cast<size_t>(planned.area)).get() : on_host.get();
    if (top < 0)
        fail("{} cannot be read from outside this sandbox; copy it to the workspace first", planned.top);
    // The modes of the host's own files stay as they are.
    const bool is_scratch = has_mounts && (planned.area != Area::workspace || live.baseline != nullptr);
    const ExportOutcome outcome =
        run_export(planned, Tree(top, is_scratch ? Tree::Modes::override : Tree::Modes::respect),
                   live.plan.workspace, live.policy, live.host);
    return {.notices = describe_holds(outcome.selection.held), .is_whole = outcome.is_whole};
}

LiveReply copy_in(const LivingWorkspace& live, const LiveRequest& request) {
    Import planned = plan_import(request.on_host, live.plan, live.policy, live.host);
    return {.manifest = encode_listing({}, std::move(planned.entries)),
            .folder = planned.folder.str(),
            .program = (live.plan.host_scratch.value_or(Path(inside::own)) / "bin/agentbox").str(),
            .notices = std::move(planned.notices)};
}

}  // namespace

void LivingWorkspace::serve(int connection, const Pause& pause) {
    LiveLink link(connection);
    try {
        const LiveRequest request = link.receive_request();
        if (request.kind == Kind::copy_out) return link.send(copy_out(*this, request));
        if (request.kind == Kind::copy_in) return link.send(copy_in(*this, request));
        Snapshotter snapshotter(*this, request);
        link.send(snapshotter.take(pause));
        if (request.kind != Kind::list) link.wait_for_hang_up();
        snapshotter.settle();
    } catch (const std::exception& error) {
        link.send(LiveReply{.error = error.what()});
    }
}

}  // namespace agentbox
