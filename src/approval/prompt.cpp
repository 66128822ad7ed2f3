// Until a moment ago the sandbox wrote to this terminal. So it may have left any mode set, and may have
// asked the terminal something whose reply, with text of its own choosing, is still on its way to us.

#include "approval/prompt.hpp"

#include <termios.h>

#include <array>

#include "audit/folder.hpp"
#include "core/base/error.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

/// Keys count only once the terminal has been silent for this long.
constexpr auto quiet_time = std::chrono::milliseconds(300);
constexpr auto between_tries = std::chrono::milliseconds(50);
/// A subject is shown whole or not asked about, since what was left out could be what matters.
constexpr size_t longest_subject = size_t{16} << 10;
constexpr size_t longest_answer = 8;

constexpr std::string_view known_state =
    "\x18\x1b\\"         // end an unfinished sequence or string
    "\x1b<"              // leave VT52 mode
    "\x1b[4i"            // and printer mode
    "\x1b[0$}"           // and the status line
    "\x1b[?2026l"        // and a frozen screen
    "\x0f\x1b(B\x1b[0m"  // ordinary letters, not concealed
    "\x1b[?69l\x1b"
    "7\x1b[r\x1b"
    "8"                          // no margins
    "\x1b[4l\x1b[?7h\x1b[?25h";  // overwrite, wrap, and show the cursor
/// Pictures of kitty's protocol can lie above text, and outlast erasing it.
constexpr std::string_view no_pictures = "\x1b_Ga=d,q=2\x1b\\";
constexpr std::string_view clear_below = "\r\x1b[J";
/// Black on yellow by value, since the palette could have been changed too.
constexpr std::string_view own_colours = "\x1b[30;43m\x1b[38;2;0;0;0m\x1b[48;2;255;215;0m";
constexpr std::string_view usual_colours = "\x1b[0m";

constexpr std::string_view verbs[] = {"connect to", "run", "grant"};

/// Multiplexers would take the sequence for a new title, and the console has no pictures.
bool may_show_pictures(const Host& host) {
    const std::string type(host.variable("TERM"));
    return !type.starts_with("screen") && !type.starts_with("tmux") && type != "linux";
}

/// In the state folder, where no sandbox can hold it. Empty if there is none.
Fd open_turns(const Host& host) {
    try {
        return audit::LogFolder::for_writing(host).open("prompt.lock", O_RDWR | O_CREAT).descriptor;
    } catch (const Error&) {
        return {};
    }
}

class Prompt final : public Asking {
public:
    Prompt(Question question, const Limit<Duration>& timeout, const Host& host)
        : question_(std::move(question)),
          deadline_(timeout ? Clock::now() + *timeout : Clock::time_point::max()),
          may_show_pictures_(may_show_pictures(host)),
          terminal_(open_at(AT_FDCWD, "/dev/tty", O_RDWR | O_NONBLOCK | O_NOCTTY)) {
        if (!terminal_ || !is_foreground()) {
            outcome = {Answer::no, "nobody"};
        } else if (question_.subject.size() > longest_subject) {
            outcome = {Answer::no, "error"};
            notice(fmt::format("--ask cannot show more than {} bytes, so the answer is no; use a script file",
                               longest_subject));
        } else {
            turns_ = open_turns(host);
            try_to_begin();
        }
    }

    Prompt(const Prompt&) = delete;
    ~Prompt() override {
        if (!has_keyboard_) return;
        const bool is_answered = outcome && outcome->by == "terminal";
        if (is_shown_ && !is_answered)
            show(outcome && outcome->by == "timeout" ? " no answer, so no" : " withdrawn");
        if (is_shown_) show(fmt::format("{}\r\n", usual_colours));
        tcflush(terminal_.get(), TCIFLUSH);
        tcsetattr(terminal_.get(), TCSANOW, &original_);
    }

    void watch(Poller& poller) override {
        poller.at(deadline_, [this] {
            if (!outcome) outcome = {Answer::no, "timeout"};
        });
        if (!has_keyboard_) return poller.at(Clock::now() + between_tries, [this] { try_to_begin(); });
        poller.on_readable(terminal_.get(), [this] { read_keys(); });
        if (!unwritten_.empty()) {
            poller.on_writable(terminal_.get(), [this] { show({}); });
        } else if (!is_listening_) {
            poller.at(last_noise_ + quiet_time, [this] { listen(); });
        }
    }

private:
    bool is_foreground() const { return tcgetpgrp(terminal_.get()) == getpgrp(); }

    /// Runs at one terminal ask in turn, or the keys meant for one question could answer another.
    /// A terminal has one session, so each session locks the byte at its number.
    bool take_turn() const {
        struct flock byte {};
        byte.l_type = F_WRLCK;
        byte.l_start = getsid(0);
        byte.l_len = 1;
        return !turns_ || fcntl(turns_.get(), F_OFD_SETLK, &byte) == 0 ||
               (errno != EAGAIN && errno != EACCES);
    }

    void try_to_begin() {
        if (outcome || !take_turn()) return;
        has_keyboard_ = is_foreground() && take_keyboard();
        if (has_keyboard_) return show(known_state);
        outcome = {Answer::no, "nobody"};
    }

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
        // Again, for output that was still in a pipe the first time, as under `| tee`.
        show(fmt::format("{}\r\n{}{}", known_state, may_show_pictures_ ? no_pictures : "", clear_below));
        show(fmt::format("{}agentbox: {} {}?\r\nagentbox: it is denied: {}\r\n", own_colours, verb,
                         printable(question_.subject), printable(question_.reason)));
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
    bool may_show_pictures_;
    Fd terminal_;
    Fd turns_;
    termios original_{};
    Clock::time_point last_noise_;
    std::string unwritten_;
    std::string typed_;
    bool has_keyboard_ = false;
    bool is_listening_ = false;
    bool is_shown_ = false;
};

}  // namespace

std::unique_ptr<Asking> start_prompt(const Question& question, const Limit<Duration>& timeout,
                                     const Host& host) {
    return std::make_unique<Prompt>(question, timeout, host);
}

}  // namespace agentbox
