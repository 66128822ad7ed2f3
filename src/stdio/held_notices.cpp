#include "stdio/held_notices.hpp"

#include <fmt/format.h>
#include <termios.h>

#include <utility>

namespace agentbox {
namespace {

using namespace std::chrono_literals;

constexpr size_t most_lines = 1000;
/// A program restores the terminal's settings first, and then erases what it drew.
constexpr auto time_to_tidy_up = 100ms;

constexpr std::pair<std::string_view, bool> screen_switches[] = {
    {"\x1b[?1049h", true},  {"\x1b[?1047h", true}, {"\x1b[?47h", true}, {"\x1b[?1049l", false},
    {"\x1b[?1047l", false}, {"\x1b[?47l", false},  {"\033c", false}};

}  // namespace

HeldNotices::HeldNotices(int master) : master_(master) {
    set_notice_holder(this);
}

HeldNotices::~HeldNotices() {
    set_notice_holder(nullptr);
    print();
}

/// Some programs redraw in place, without the alternate screen. They take Ctrl-C as a key, which the line
/// editor of a shell does not.
bool HeldNotices::is_screen_taken() const {
    termios settings{};
    return is_on_alternate_screen_ ||
           (tcgetattr(master_, &settings) == 0 && (settings.c_lflag & (ICANON | ISIG)) == 0);
}

bool HeldNotices::hold(std::string_view message) {
    if (is_released_ || (lines_.empty() && !is_screen_taken())) return false;
    if (lines_.size() < most_lines) {
        lines_.emplace_back(message);
    } else {
        ++omitted_;
    }
    return true;
}

void HeldNotices::see(std::string_view output) {
    for (size_t at = output.find('\x1b'); at != std::string_view::npos; at = output.find('\x1b', at + 1)) {
        for (const auto& [sequence, enters] : screen_switches) {
            if (output.substr(at).starts_with(sequence)) is_on_alternate_screen_ = enters;
        }
    }
}

void HeldNotices::watch(Poller& poller) {
    is_released_ = false;
    if (lines_.empty()) return;
    const auto now = Clock::now();
    if (is_screen_taken()) {
        free_since_.reset();
    } else if (!free_since_) {
        free_since_ = now;
    } else if (now - *free_since_ >= time_to_tidy_up) {
        return print();
    }
    poller.at(now + time_to_tidy_up, [] {});  // nothing tells us when the settings change
}

void HeldNotices::release() {
    is_released_ = true;
    print();
}

void HeldNotices::print() {
    free_since_.reset();
    for (const std::string& line : std::exchange(lines_, {})) notice_at_once(line);
    if (omitted_ > 0) notice_at_once(fmt::format("{} more lines are left out", std::exchange(omitted_, 0)));
}

}  // namespace agentbox
