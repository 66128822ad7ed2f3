#include "isolation/keepers.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include "isolation/guest/sessions.hpp"
#include "sys/error.hpp"
#include "sys/files.hpp"
#include "sys/processes.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

using namespace protocol;

constexpr size_t largest_message = size_t{64} << 10;

bool tells_of_end(const Message& message) {
    const auto* waited = std::get_if<Waited>(&message);
    return (waited != nullptr && !WIFSTOPPED(waited->status)) ||
           std::holds_alternative<ExecFailed>(message) || std::holds_alternative<SetupFailed>(message);
}

}  // namespace

void Keepers::start(JobId job, const std::function<void(Channel&)>& life) {
    try {
        auto [ours, theirs] = make_socket_pair();
        const pid_t pid = check(fork(), "start the command");
        if (pid == 0) {
            ours.reset();
            become_keeper(job, std::move(theirs), life);
        }
        keepers_.emplace(job, Keeper{pid, Channel(std::move(ours), largest_message)});
    } catch (const SystemError& error) {
        supervisor_.send(SetupFailed{error.step, error.code, error.path, job});
        supervisor_.send(Emptied{.job = job});
    }
}

void Keepers::become_keeper(JobId job, Fd init, const std::function<void(Channel&)>& life) {
    // Each of these streams must end when init does.
    close(supervisor_.descriptor());
    keepers_.clear();
    Channel channel(std::move(init), largest_message);
    try {
        prctl(PR_SET_NAME, "agentbox-keeper");
        if (guest::kernel_has_subreapers()) check(prctl(PR_SET_CHILD_SUBREAPER, 1), "adopt orphans");
        check(setsid(), "start a session");
        life(channel);
        _exit(EXIT_SUCCESS);
    } catch (const SystemError& error) {
        channel.send(SetupFailed{error.step, error.code, error.path, job});
    } catch (const std::exception& error) {
        channel.send(SetupFailed{.step = error.what(), .job = job});
    }
    _exit(EXIT_FAILURE);
}

void Keepers::pass_on(const Signal& signal) const {
    if (const auto found = keepers_.find(signal.job); found != keepers_.end())
        found->second.channel.send_if_room(signal);
}

void Keepers::end(JobId job) const {
    if (const auto found = keepers_.find(job); found != keepers_.end()) kill(found->second.pid, SIGKILL);
}

void Keepers::watch(Wakeups& wakeups) {
    for (const auto& entry : keepers_) {
        if (entry.second.channel.has_ended()) continue;
        wakeups.on_readable(entry.second.channel.descriptor(), [this, job = entry.first] {
            if (const auto found = keepers_.find(job); found != keepers_.end()) listen_to(found->second);
        });
    }
}

void Keepers::listen_to(Keeper& keeper) const {
    while (const auto received = keeper.channel.receive()) {
        keeper.has_reported_end |= tells_of_end(received->message);
        supervisor_.pass_on(*received);
    }
}

void Keepers::note_change(pid_t child, int status) {
    const auto found = std::find_if(keepers_.begin(), keepers_.end(),
                                    [&](const auto& entry) { return entry.second.pid == child; });
    if (found == keepers_.end()) return;
    if (WIFSTOPPED(status)) {
        kill(child, SIGCONT);
        return;
    }
    auto& [job, keeper] = *found;
    listen_to(keeper);
    if (!keeper.has_reported_end) supervisor_.send(Waited{W_EXITCODE(0, SIGKILL), job});
    // A keeper exits with success only when it has no children.
    if (status == 0) {
        supervisor_.send(Emptied{.job = job});
    } else if (!guest::kernel_has_subreapers()) {
        guest::signal_session(child, SIGKILL);
        supervisor_.send(Emptied{.job = job});
    } else {
        keeperless_.push_back(job);
    }
    keepers_.erase(found);
}

void Keepers::kill_strays() {
    if (keeperless_.empty()) return;
    bool found_any = false;
    // Only a child's id cannot be reused under us. Each death makes its children ours, and brings us back.
    for (const pid_t child : children_of_thread(getpid(), getpid())) {
        if (any_of(keepers_, [&](const auto& entry) { return entry.second.pid == child; })) continue;
        kill(child, SIGKILL);
        found_any = true;
    }
    // A list that could not be read, for want of a descriptor, looks empty too.
    if (found_any || !read_file(AT_FDCWD, "/proc/thread-self/children")) return;
    for (const JobId job : std::exchange(keeperless_, {})) supervisor_.send(Emptied{.job = job});
}

}  // namespace agentbox
