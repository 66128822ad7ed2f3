#include "stdio/terminal.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>

#include "core/base/error.hpp"

namespace agentbox {
namespace {

using namespace std::chrono_literals;

constexpr size_t most_pending_keys = size_t{64} << 10;

/// A terminal for ISO 8859 obeys the C1 controls among the later bytes of a UTF-8 character.
EscapeFilter::Encoding callers_encoding() {
    for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
        const char* locale = getenv(name);
        if (locale == nullptr || *locale == '\0') continue;
        if (std::string_view(locale).find("8859") == std::string_view::npos) break;
        return EscapeFilter::Encoding::single_byte;
    }
    return EscapeFilter::Encoding::utf8;
}

/// Unlike fstat, this sees through /dev/tty.
unsigned device_of(int terminal) {
    unsigned device = 0;
    ioctl(terminal, TIOCGDEV, &device);
    return device;
}

}  // namespace

Terminal::Terminal(int screen, bool is_stdin, bool is_interactive)
    : screen_(screen),
      outer_(is_stdin ? STDIN_FILENO : screen),
      is_stdin_(is_stdin),
      is_interactive_(is_interactive),
      filter_(callers_encoding()) {
    check(tcgetattr(outer_, &original_), "read the terminal's settings");
}

void Terminal::describe(protocol::Spawn& spawn) const {
    spawn.with_terminal = true;
    termios& inner = spawn.terminal_settings = original_;
    // In the background, what we read are the settings of the shell's line editor.
    if (!is_foreground() || !is_interactive_) {
        inner.c_lflag |= ICANON | ECHO | ISIG;
        inner.c_iflag |= ICRNL;
    }
    if (!is_interactive_) {  // the caller's terminal does these
        inner.c_lflag &= ~tcflag_t{ECHO};
        inner.c_oflag &= ~tcflag_t{OPOST};
    }
    ioctl(outer_, TIOCGWINSZ, &spawn.terminal_size);
}

void Terminal::connect(Fd master) {
    notices_.reset();
    master_ = std::move(master);
    copy_size();
    if (device_of(STDERR_FILENO) == device_of(screen_)) notices_.emplace(master_.get());
}

std::string Terminal::filter(std::string_view output) {
    std::string shown = filter_.feed(output);
    if (notices_) notices_->see(shown);
    return shown;
}

void Terminal::copy_size() const {
    winsize size{};
    if (master_ && ioctl(outer_, TIOCGWINSZ, &size) == 0) ioctl(master_.get(), TIOCSWINSZ, &size);
}

bool Terminal::is_foreground() const {
    const pid_t group = tcgetpgrp(outer_);
    return group < 0 || group == getpgrp();  // job control does not apply to a terminal that is not ours
}

bool Terminal::wants_single_keys() const {
    termios inner{};
    return is_interactive_ || (tcgetattr(master_.get(), &inner) == 0 && (inner.c_lflag & ICANON) == 0);
}

TerminalReports::Reader Terminal::reader() const {
    using enum TerminalReports::Reader;
    const bool hears_screen =
        device_of(outer_) == device_of(screen_) && (fcntl(outer_, F_GETFL) & O_ACCMODE) != O_WRONLY;
    if (!is_raw_ || has_hung_up_ || has_command_ended_ || !is_foreground() || !hears_screen) return stranger;
    termios inner{};
    return tcgetattr(master_.get(), &inner) == 0 && (inner.c_lflag & ICANON) == 0 ? command_keys
                                                                                  : command_lines;
}

void Terminal::intercept_requests(std::string& output) {
    if (output.find('\x1b') == std::string::npos) return;
    // A program asks as soon as it has changed its settings, which `watch` may not have seen yet.
    if (!is_raw_ && !has_command_ended_ && is_foreground() && wants_single_keys()) make_raw();
    const std::string answers = reports_.intercept(output, reader());
    if (pending_keys_.size() < most_pending_keys) pending_keys_ += answers;
}

void Terminal::make_raw() {
    if (tcgetattr(outer_, &original_) < 0) return;
    termios raw = original_;
    cfmakeraw(&raw);
    if (!is_interactive_) raw.c_oflag = original_.c_oflag;
    is_raw_ = tcsetattr(outer_, TCSANOW, &raw) == 0;
    if (is_raw_) reports_.switch_on_again(screen_);
    copy_size();
}

void Terminal::release() {
    if (std::exchange(is_raw_, false)) restore_settings();
    if (notices_) notices_->release();
}

void Terminal::restore_settings() {
    reports_.switch_off(screen_);
    if (is_foreground()) reports_.discard_answers(screen_, outer_);
    // What was typed for the command must not reach the shell.
    tcflush(outer_, TCIFLUSH);
    tcsetattr(outer_, TCSANOW, &original_);
}

void Terminal::watch(Poller& poller) {
    if (!master_ || has_hung_up_) return;
    if (notices_) notices_->watch(poller);
    const bool is_ours = is_foreground();
    if (is_ours && !is_raw_ && wants_single_keys()) make_raw();
    // Nothing tells us when we come to the foreground, or when the command changes its settings.
    if (!is_raw_) poller.at(Clock::now() + 100ms, [] {});

    termios now{};
    const bool passes_lines = is_stdin_ && tcgetattr(outer_, &now) == 0 && (now.c_lflag & ICANON) != 0;
    if (!pending_keys_.empty()) {
        poller.on_writable(master_.get(), [this] { write_keys(); });
    } else if (is_ours && (is_raw_ || passes_lines)) {
        poller.on_readable(outer_, [this] { read_keys(); });
    }
}

void Terminal::read_keys() {
    // Another process may have been quicker, or have switched the terminal to single keys for itself.
    pollfd readable{outer_, POLLIN, 0};
    termios now{};
    if (poll(&readable, 1, 0) <= 0) return;
    if (!is_raw_ && tcgetattr(outer_, &now) == 0 && (now.c_lflag & ICANON) == 0) return;

    std::array<char, 4096> keys;
    const ssize_t count = read(outer_, keys.data(), keys.size());
    has_hung_up_ = (count < 0 && errno != EAGAIN) || (count == 0 && (readable.revents & POLLHUP) != 0);
    if (count < 0) return;
    pending_keys_.append(keys.data(), count);
    if (termios inner{}; tcgetattr(master_.get(), &inner) == 0 && (inner.c_lflag & ISIG) != 0) {
        was_interrupted_ |= std::any_of(keys.begin(), keys.begin() + count, [&](cc_t key) {
            return key != _POSIX_VDISABLE && (key == inner.c_cc[VINTR] || key == inner.c_cc[VQUIT]);
        });
    }
    if (!is_raw_ && !pending_keys_.ends_with('\n')) pending_keys_ += static_cast<char>(original_.c_cc[VEOF]);
    if (pending_keys_.find(static_cast<char>(original_.c_cc[VSUSP])) != std::string::npos)
        suspend_key_at_ = Clock::now();
    write_keys();
}

void Terminal::write_keys() {
    const ssize_t written = write(master_.get(), pending_keys_.data(), pending_keys_.size());
    if (written >= 0 || errno != EAGAIN) pending_keys_.erase(0, written < 0 ? std::string::npos : written);
}

bool Terminal::take_suspend_key() {
    return suspend_key_at_ && Clock::now() - *std::exchange(suspend_key_at_, {}) < 5s;
}

}  // namespace agentbox
