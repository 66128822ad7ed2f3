// Until a moment ago the sandbox wrote to this terminal. So it may have left any mode set, and may have
// asked the terminal something whose reply, with text of its own choosing, is still on its way to us.

#include "supervisor/prompt.hpp"

#include <termios.h>

#include <array>

#include "audit/words.hpp"
#include "sys/error.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

/// Keys count only once the terminal has been silent for this long.
constexpr auto quiet_time = std::chrono::milliseconds(300);
constexpr size_t longest_subject = 1500;
constexpr size_t longest_answer = 8;

constexpr std::string_view known_state =
    "\x18\x1b\\"         // end an unfinished sequence or string
    "\x1b<"              // leave VT52 mode
    "\x1b[4i"            // and printer mode
    "\x1b[?2026l"        // and a frozen screen
    "\x0f\x1b(B\x1b[0m"  // ordinary letters, not concealed
    "\x1b[?69l\x1b"
    "7\x1b[r\x1b"
    "8"                         // no margins
    "\x1b[4l\x1b[?7h\x1b[?25h"  // overwrite, wrap, and show the cursor
    "\r\n\x1b[J";
/// Black on yellow by value, since the palette could have been changed too.
constexpr std::string_view own_colours = "\x1b[30;43m\x1b[38;2;0;0;0m\x1b[48;2;255;215;0m";
constexpr std::string_view usual_colours = "\x1b[0m";

constexpr std::string_view verbs[] = {"connect to", "run", "grant"};

class Prompt final : public Asking {
public:
    Prompt(Question question, const Limit<Duration>& timeout)
        : question_(std::move(question)),
          deadline_(timeout ? Clock::now() + *timeout : Clock::time_point::max()),
          terminal_(open_at(AT_FDCWD, "/dev/tty", O_RDWR | O_NONBLOCK | O_NOCTTY)) {
        if (!terminal_ || !is_foreground() || !take_keyboard()) {
            terminal_.reset();
            outcome = {Answer::no, "nobody"};
            return;
        }
        show(known_state);
    }

    Prompt(const Prompt&) = delete;
    ~Prompt() override {
        if (!terminal_) return;
        const bool is_answered = outcome && outcome->by == "terminal";
        if (is_shown_ && !is_answered)
            show(outcome && outcome->by == "timeout" ? " no answer, so no" : " withdrawn");
        if (is_shown_) show(fmt::format("{}\r\n", usual_colours));
        tcflush(terminal_.get(), TCIFLUSH);
        tcsetattr(terminal_.get(), TCSANOW, &original_);
    }

    void watch(Wakeups& wakeups) override {
        wakeups.on_readable(terminal_.get(), [this] { read_keys(); });
        wakeups.at(deadline_, [this] {
            if (!outcome) outcome = {Answer::no, "timeout"};
        });
        if (!unwritten_.empty()) {
            wakeups.on_writable(terminal_.get(), [this] { show({}); });
        } else if (!is_listening_) {
            wakeups.at(last_noise_ + quiet_time, [this] { listen(); });
        }
    }

private:
    bool is_foreground() const { return tcgetpgrp(terminal_.get()) == getpgrp(); }

    bool take_keyboard() {
        if (tcgetattr(terminal_.get(), &original_) < 0) return false;
        termios raw = original_;
        cfmakeraw(&raw);
        raw.c_oflag = original_.c_oflag;
        return tcsetattr(terminal_.get(), TCSANOW, &raw) == 0;
    }

    /// Never blocks, because the sandbox's limits are watched by the same thread.
    void show(std::string_view text) {
        unwritten_ += text;
        const ssize_t written = write(terminal_.get(), unwritten_.data(), unwritten_.size());
        if (written >= 0 || errno != EAGAIN) unwritten_.erase(0, written < 0 ? std::string::npos : written);
        if (!is_listening_) last_noise_ = Clock::now();
    }

    void listen() {
        // We may not have had the CPU for a while, in which case the silence was only ours.
        read_keys();
        if (outcome || Clock::now() < last_noise_ + quiet_time) return;
        is_listening_ = true;
        if (std::exchange(is_shown_, true)) return;
        const std::string_view verb = verbs[static_cast<size_t>(question_.kind)];
        show(fmt::format("{}agentbox: {} {}?\r\nagentbox: it is denied: {}\r\n", own_colours, verb,
                         printable(audit::shortened(question_.subject, longest_subject)),
                         printable(question_.reason)));
        show(question_.offers_run ? "agentbox: allow it [o]nce, for this [r]un, or [N]o, then Enter: "
                                  : "agentbox: allow it? [y]es or [N]o, then Enter: ");
    }

    void read_keys() {
        std::array<char, 4096> keys;
        const ssize_t count = read(terminal_.get(), keys.data(), keys.size());
        if (count < 0 && errno == EAGAIN) return;
        if (count <= 0) outcome = {Answer::no, "nobody"};
        for (ssize_t i = 0; i < count && !outcome; ++i) press(keys[i]);
    }

    void press(char key) {
        constexpr char interrupt = '\x03';
        constexpr char end_of_file = '\x04';
        const bool is_letter = (key >= 'a' && key <= 'z') || (key >= 'A' && key <= 'Z');
        if (key == interrupt || (is_listening_ && key == end_of_file)) {
            outcome = {Answer::no, "terminal"};
        } else if (is_listening_ && (key == '\r' || key == '\n')) {
            outcome = {meaning(), "terminal"};
        } else if (is_listening_ && (key == '\x7f' || key == '\b')) {
            erase(std::min<size_t>(typed_.size(), 1));
        } else if (is_listening_ && is_letter && typed_.size() < longest_answer) {
            typed_ += key;
            show({&key, 1});
        } else {
            // Every reply of a terminal starts with a control character. All that comes with it is dropped.
            is_listening_ = false;
            last_noise_ = Clock::now();
            erase(typed_.size());
        }
    }

    void erase(size_t count) {
        typed_.resize(typed_.size() - count);
        while (count-- > 0) show("\b \b");
    }

    Answer meaning() const {
        const std::string word = lower_case(typed_);
        if (word == "y" || word == "yes") return Answer::once;
        if (question_.offers_run && (word == "o" || word == "once")) return Answer::once;
        if (question_.offers_run && (word == "r" || word == "run")) return Answer::run;
        return Answer::no;
    }

    Question question_;
    Clock::time_point deadline_;
    Fd terminal_;
    termios original_{};
    Clock::time_point last_noise_;
    std::string unwritten_;
    std::string typed_;
    bool is_listening_ = false;
    bool is_shown_ = false;
};

}  // namespace

std::unique_ptr<Asking> start_prompt(const Question& question, const Limit<Duration>& timeout) {
    return std::make_unique<Prompt>(question, timeout);
}

}  // namespace agentbox
