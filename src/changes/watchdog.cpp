#include "changes/watchdog.hpp"

#include <csignal>

#include "core/base/error.hpp"
#include "workspace/store.hpp"

namespace agentbox {

namespace {

using namespace std::chrono_literals;

constexpr auto interval_when_busy = 2s;
constexpr auto delay_after_news = 200ms;  // off the path of the next command, mostly

ino_t inode_of(int descriptor) {
    struct stat status {};
    return fstat(descriptor, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

}  // namespace

void ChangesWatchdog::expect(const std::string& id, bool keeps) {
    id_ = id;
    keeps_ = keeps;
}

void ChangesWatchdog::start() {
    if (keeps_) renew();
}

void ChangesWatchdog::note_command_began() {
    ++commands_;
    plan_renewal(interval_when_busy);
}

void ChangesWatchdog::note_command_ended() {
    commands_ -= std::min<size_t>(commands_, 1);
    plan_renewal(delay_after_news);
}

void ChangesWatchdog::note_client(const Fd& connection) {
    if (watchdog_) clients_.emplace_back(connection.get(), inode_of(connection.get()));
}

void ChangesWatchdog::watch(Poller& poller) {
    // The thread that serves a connection has ended by the time that it is closed.
    const auto is_over = [](const auto& client) { return inode_of(client.first) != client.second; };
    if (std::erase_if(clients_, is_over) > 0) plan_renewal(0ms);
    if (!watchdog_ || !keeps_ || !renew_at_ || !clients_.empty()) return;
    poller.at(*renew_at_, [this] {
        if (!clients_.empty()) return;
        renew_at_.reset();
        if (commands_ > 0) plan_renewal(interval_when_busy);
        try {
            renew();
        } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the old one still keeps every change
        }
    });
}

/// Any copy finds all of the sandbox's files. But an old one does not know which of the host's versions the
/// commands began from, or what has been applied, and would see conflicts there.
void ChangesWatchdog::plan_renewal(Clock::duration delay) {
    renew_at_ = std::min(renew_at_.value_or(Clock::time_point::max()), Clock::now() + delay);
}

void ChangesWatchdog::renew() {
    replace_with(std::make_unique<Watchdog>(context_, [this](const std::vector<Fd>&) {
        // The supervisor may have come as far as keeping them.
        if (ChangeStore(host_.own).has_id_starting_with(id_)) return;
        // With this verdict nothing is applied.
        Result result{
            .id = id_, .reason = Reason::signaled, .exit_code = exit_code::killed, .signal = SIGKILL};
        keep_(result);
    }));
}

void ChangesWatchdog::replace_with(std::unique_ptr<Watchdog> next) {
    if (watchdog_) watchdog_->dismiss();
    watchdog_ = std::move(next);
}

}  // namespace agentbox
