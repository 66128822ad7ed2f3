#include "stdio/streams.hpp"

#include <sys/sysmacros.h>

#include "core/base/error.hpp"

namespace agentbox {
namespace {

using protocol::Stream;

struct stat status_of(int stream) {
    struct stat status {};
    check(fstat(stream, &status), "inspect a standard stream");
    return status;
}

bool is_null_device(int stream) {
    const struct stat status = status_of(stream);
    return S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 3);
}

bool is_same_file(int one, int other) {
    const struct stat first = status_of(one);
    const struct stat second = status_of(other);
    return first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

}  // namespace

Streams::Streams(const StreamChoice& choice, Result& result) {
    budget_.most_captured = choice.most_captured;

    if (!choice.pass_stdin || is_null_device(choice.input)) {
        kinds_[STDIN_FILENO] = Stream::null;
    } else if (choice.input == STDIN_FILENO && isatty(STDIN_FILENO) != 0) {
        kinds_[STDIN_FILENO] = Stream::terminal;
        screen_ = STDIN_FILENO;
    } else {
        passed_[STDIN_FILENO] = input_.emplace(choice.input).descriptor();
    }
    add_output(STDOUT_FILENO, choice, result);
    add_output(STDERR_FILENO, choice, result);
    if (kinds_[STDERR_FILENO] == Stream::passed && !relays_.empty())
        relays_.back().carry_errors(choice.on_errors);

    if (screen_ < 0) return;
    const bool has_keyboard = kinds_[STDIN_FILENO] == Stream::terminal;
    terminal_.emplace(screen_, has_keyboard, has_keyboard && kinds_[STDOUT_FILENO] == Stream::terminal);
}

void Streams::add_output(int stream, const StreamChoice& choice, Result& result) {
    if (!choice.capture && isatty(stream) != 0) {
        kinds_[stream] = Stream::terminal;
        if (screen_ <= STDIN_FILENO) screen_ = stream;
        return;
    }
    // After 2>&1, one pipe keeps the two in order.
    if (!choice.capture && stream == STDERR_FILENO && is_same_file(STDOUT_FILENO, STDERR_FILENO)) {
        passed_[stream] = passed_[STDOUT_FILENO];
        return;
    }
    Pipe pipe = make_pipe();
    passed_[stream] = inner_ends_.emplace_back(std::move(pipe.write)).get();
    if (choice.capture) {
        relays_.emplace_back(std::move(pipe.read),
                             stream == STDOUT_FILENO ? result.captured_stdout : result.captured_stderr,
                             budget_);
    } else {
        relays_.emplace_back(std::move(pipe.read), stream, budget_);
    }
}

std::vector<int> Streams::describe(protocol::Spawn& spawn) const {
    spawn.streams = kinds_;
    if (terminal_) terminal_->describe(spawn);
    std::vector<int> descriptors;
    for (size_t stream = 0; stream < kinds_.size(); ++stream) {
        if (kinds_[stream] == Stream::passed) descriptors.push_back(passed_[stream]);
    }
    return descriptors;
}

void Streams::connect_terminal(Fd master) {
    if (!terminal_) fail("the sandbox's init sent a terminal that nobody asked for");
    relays_.emplace_back(Fd(check(fcntl(master.get(), F_DUPFD_CLOEXEC, 0), "connect the terminal")), screen_,
                         budget_);
    if (kinds_[STDERR_FILENO] == Stream::terminal) relays_.back().carry_errors({});
    relays_.back().filter_for(*terminal_);
    terminal_->connect(std::move(master));
}

void Streams::watch_input(Poller& poller) {
    if (input_) input_->watch(poller);
    if (terminal_) terminal_->watch(poller);
}

void Streams::watch_output(Poller& poller) {
    for (OutputRelay& relay : relays_) relay.watch(poller);
}

void Streams::flush_output() {
    for (OutputRelay& relay : relays_) relay.pump();
}

void Streams::drain() {
    input_.reset();
    if (terminal_) terminal_->hear_of_end();
    for (OutputRelay& relay : relays_) relay.drain();
}

bool Streams::is_drained() const {
    return std::all_of(relays_.begin(), relays_.end(),
                       [](const OutputRelay& relay) { return relay.is_done(); });
}

std::vector<int> Streams::still_held() const {
    std::vector<int> held;
    for (const OutputRelay& relay : relays_) {
        if (relay.leftover() >= 0) held.push_back(relay.leftover());
    }
    return held;
}

bool Streams::mentions_read_only() const {
    return std::ranges::any_of(relays_, &OutputRelay::mentions_read_only);
}

int Streams::write_error() const {
    for (const OutputRelay& relay : relays_) {
        if (relay.write_error() != 0) return relay.write_error();
    }
    return 0;
}

}  // namespace agentbox
