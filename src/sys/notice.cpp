#include "sys/notice.hpp"

#include <termios.h>
#include <unistd.h>

#include "sys/files.hpp"
#include "sys/notice_holder.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

struct Holding {
    NoticeHolder* holder = nullptr;
    pid_t process = 0;  ///< a forked child would never print what its copy of the holder took
};

Holding& holding() {
    thread_local Holding state;
    return state;
}

}  // namespace

void set_notice_holder(NoticeHolder* holder) {
    holding() = {holder, getpid()};
}

void notice_at_once(std::string_view message) {
    termios settings{};
    const bool raw_terminal = tcgetattr(STDERR_FILENO, &settings) == 0 && (settings.c_oflag & OPOST) == 0;
    try_write_all(STDERR_FILENO, "agentbox: " + printable(message) + (raw_terminal ? "\r\n" : "\n"));
}

void notice(std::string_view message) {
    const auto [holder, process] = holding();
    if (holder == nullptr || process != getpid() || !holder->hold(message)) notice_at_once(message);
}

}  // namespace agentbox
