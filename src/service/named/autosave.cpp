#include "service/named/autosave.hpp"

#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "sys/notice.hpp"
#include "sys/text.hpp"
#include "workspace/places.hpp"
#include "workspace/store.hpp"
#include "workspace/text_parser.hpp"

namespace agentbox::service {
namespace {

using namespace std::chrono_literals;

/// Past the first, build products are left out, and past the second the largest files too.
constexpr uint64_t most_with_products = uint64_t{32} << 20;
constexpr uint64_t most_bytes = uint64_t{256} << 20;
/// So saving takes at most this share of the time, as one in so many.
constexpr int rest_factor = 20;
constexpr int attempts = 3;
constexpr const char* draft_name = "draft";

uint64_t size_of(const Changes& changes) {
    uint64_t size = 0;
    for (const auto& [path, change] : changes) size += change.after.size;
    return size;
}

Baseline::Found find_what_fits(const Baseline& baseline, Sources& sources, const ChangesPolicy& limits) {
    const uint64_t most_changes = limits.max_files.value_or(UINT64_MAX);
    Baseline::Found found = baseline.compare(most_changes);
    if (found.is_complete && size_of(found.changes) <= most_with_products) return found;
    found = find_sources(baseline, sources, most_changes, true);
    make_sources_fit(found.changes, sources, most_bytes);
    return found;
}

bool holds_same(const Path& folder, const Changes& changes) {
    Fd earlier = open_at(AT_FDCWD, folder.str(), O_RDONLY | O_DIRECTORY);
    const auto is_same = [](const auto& one, const auto& other) {
        return one.first == other.first && one.second.after.looks_like(other.second.after);
    };
    return earlier &&
           std::ranges::equal(KeptRun(std::move(earlier), KeptRun::Use::read).changes(), changes, is_same);
}

/// The review and the copy each read a file, and a writer can leave its size and time as they were.
bool hides_a_finding(const Path& folder) {
    KeptRun stored(open_at(AT_FDCWD, folder.str(), O_RDONLY | O_DIRECTORY), KeptRun::Use::read);
    TextParser parser;
    return any_of(stored.changes(), [&](const Changes::value_type& entry) {
        const auto& [path, change] = entry;
        return !change.held && !change.is_left_out() && change.after.is_file() &&
               !stored.scan_stored(parser, path, change).empty();
    });
}

void flush_folder(const Path& folder) {
    check(fsync(open_at(AT_FDCWD, folder.str(), O_RDONLY | O_DIRECTORY).get()), "write to", folder.str());
}

/// At each moment one whole copy is in place.
void replace(const Path& old, const Path& draft) {
    if (renameat2(AT_FDCWD, draft.c_str(), AT_FDCWD, old.c_str(), RENAME_EXCHANGE) < 0)
        check(rename(draft.c_str(), old.c_str()), "replace", old.str());
    flush_folder(old.parent());
    flush_folder(old.parent().parent());
    remove_tree(AT_FDCWD, draft.str());
}

}  // namespace

Autosave::Autosave(const Policy& policy, const Host& host, Supervisor& supervisor, std::string label)
    : policy_(policy),
      host_(host),
      supervisor_(supervisor),
      label_(std::move(label)),
      pause_(policy.service.autosave.value_or(Duration())) {
    std::tie(folder_, lock_) = ChangeStore(host.own).reserve_autosave(supervisor.plan().id);
}

void Autosave::note_activity() {
    if (!due_at_) due_at_ = Clock::now() + pause_;
}

void Autosave::watch(Poller& poller, bool is_active) {
    if (is_active) note_activity();
    if (saver_ended_) return poller.on_readable(saver_ended_.get(), [this] { note_end(); });
    if (due_at_) poller.at(*due_at_, [this] { start(); });
}

void Autosave::start() {
    const Baseline* baseline = supervisor_.services().changes().baseline_for_a_fork();
    due_at_ = Clock::now() + std::min<Clock::duration>(pause_, 1s);  // if this attempt comes to nothing
    if (baseline == nullptr) return;
    Pipe ended;
    try {
        ended = make_pipe();
    } catch (const SystemError&) {
        return;
    }
    const pid_t supervisor = getpid();
    saver_ = fork();
    if (saver_ < 0) return;
    if (saver_ > 0) {
        saver_ended_ = std::move(ended.read);
        started_at_ = Clock::now();
        return due_at_.reset();
    }
    // It holds the supervisor's sockets, whose peers must see an end when the supervisor dies.
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != supervisor) _exit(EXIT_FAILURE);
    prctl(PR_SET_NAME, "agentbox-save");
    for (int attempt = 1; attempt <= attempts; ++attempt) {  // a file may go or shrink as it is read
        try {
            save(*baseline);
            _exit(EXIT_SUCCESS);
        } catch (const std::exception& error) {
            if (attempt == attempts && !has_failed_)
                notice(fmt::format("this sandbox's changes are only in memory, as saving failed: {}",
                                   error.what()));
        }
    }
    _exit(EXIT_FAILURE);
}

void Autosave::note_end() {
    if (saver_ < 0) return;
    int status = 0;
    retry_on_eintr([&] { return waitpid(saver_, &status, 0); });
    saver_ = -1;
    saver_ended_.reset();
    has_failed_ = status != 0;
    pause_ = std::max<Clock::duration>(policy_.service.autosave.value_or(Duration()),
                                       rest_factor * (Clock::now() - started_at_));
    if (due_at_ || has_failed_) due_at_ = Clock::now() + pause_;
}

void Autosave::save(const Baseline& baseline) const {
    const Plan& plan = supervisor_.plan();
    const Path saved = folder_ / ChangeStore::autosave_name;
    const Path draft = folder_ / draft_name;
    const ChangesPolicy limits = limits_of_one_run(policy_.changes, policy_);
    Sources sources = sources_of(plan, host_);
    Baseline::Found found = find_what_fits(baseline, sources, limits);
    if (found.changes.empty() && access(saved.c_str(), F_OK) < 0) return;
    if (holds_same(saved, found.changes)) return;

    const OpenChangedFile open_changed = [&](const std::string& path) { return found.open_changed(path); };
    review_found(found, open_changed, sources, plan, policy_, limits, host_);
    RunSummary summary = describe_run(plan.id, plan, policy_, host_);
    summary.command = label_ + " (autosaved)";
    summary.git_folder = found.git_folder;
    summary.kept = std::chrono::system_clock::now();

    remove_tree(AT_FDCWD, draft.str());
    try {
        check(mkdir(draft.c_str(), S_IRWXU), "create", draft.str());
        KeptRun::create(open_at(AT_FDCWD, draft.str(), O_RDONLY | O_DIRECTORY).get(), summary, found.changes,
                        open_changed, found.host_tree(), Bytes{2 * most_bytes});
        if (limits.hold_findings && hides_a_finding(draft)) fail("a file changed while it was reviewed");
        replace(saved, draft);
    } catch (const Error&) {
        remove_tree(AT_FDCWD, draft.str());
        throw;
    }
}

void Autosave::cancel() {
    if (saver_ > 0) kill(saver_, SIGKILL);
    note_end();
}

void Autosave::discard() {
    cancel();
    remove_tree(AT_FDCWD, folder_.str());
}

}  // namespace agentbox::service
