#include "sys/notice.hpp"

#include <termios.h>

#include "sys/files.hpp"
#include "sys/text.hpp"

namespace agentbox {

void notice(std::string_view message) {
    termios settings{};
    const bool raw_terminal = tcgetattr(STDERR_FILENO, &settings) == 0 && (settings.c_oflag & OPOST) == 0;
    try_write_all(STDERR_FILENO, "agentbox: " + printable(message) + (raw_terminal ? "\r\n" : "\n"));
}

}  // namespace agentbox
