#include "stdio/terminal_reports.hpp"

#include <fmt/format.h>

#include <array>
#include <utility>

#include "sys/event_loop.hpp"
#include "sys/files.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

using namespace std::chrono_literals;

struct Query {
    std::string_view request;
    std::string_view own_answer;  ///< where the terminal is not asked
};

/// A terminal answers in order. No command gets to send this one, so its answer comes after all of theirs.
constexpr Query status{"\x1b[5n", "\x1b[0n"};
constexpr Query queries[] = {
    status,
    {"\x1b[6n", "\x1b[1;1R"},  // the cursor's position
    {"\x1b[?6n", "\x1b[?1;1R"},
    {"\x1b[c", "\x1b[?1;2c"},  // device attributes
    {"\x1b[>c", "\x1b[>0;0;0c"},
};
constexpr std::string_view reporting_modes[] = {"\x1b[?9", "\x1b[?1000", "\x1b[?1002", "\x1b[?1003",
                                                "\x1b[?1004"};

// Some terminals never answer, and a key that is held down never falls silent.
constexpr std::chrono::milliseconds longest_silence = 2s;
constexpr auto longest_wait = 20s;

bool becomes_ready(int descriptor, short event) {
    pollfd state{descriptor, event, 0};
    return poll(&state, 1, longest_silence.count()) > 0 && (state.revents & event) != 0;
}

bool tell(int screen, std::string_view bytes) {
    return becomes_ready(screen, POLLOUT) && try_write_all(screen, bytes);
}

}  // namespace

bool is_known_query(std::string_view sequence) {
    return any_of(queries, [&](const Query& query) { return query.request == sequence; });
}

std::string TerminalReports::intercept(std::string& output, Reader reader) {
    std::string kept;
    std::string answers;
    for (std::string_view rest = output; !rest.empty();) {
        std::string_view piece = rest.substr(0, rest.find('\x1b', 1));  // a sequence and the text behind it
        rest.remove_prefix(piece.size());
        const auto* query =
            std::ranges::find_if(queries, [&](const Query& each) { return piece.starts_with(each.request); });
        const auto* mode = std::ranges::find_if(reporting_modes, [&](std::string_view each) {
            return piece.starts_with(each) && piece.find_first_of("hl") == each.size();
        });
        if (query != std::end(queries)) {
            if (reader == Reader::command_keys && query->request != status.request) {
                expects_answers_ = true;
            } else {
                answers += query->own_answer;
                piece.remove_prefix(query->request.size());
            }
        } else if (mode != std::end(reporting_modes)) {
            if (piece[mode->size()] == 'l') {
                modes_.erase(*mode);
            } else if (reader == Reader::stranger) {
                piece.remove_prefix(mode->size() + 1);
            } else {
                modes_.insert(*mode);
                expects_answers_ = true;
            }
        }
        kept += piece;
    }
    output = std::move(kept);
    return answers;
}

void TerminalReports::switch_off(int screen) {
    if (!modes_.empty()) expects_answers_ |= tell(screen, fmt::format("{}l", fmt::join(modes_, "l")));
}

void TerminalReports::switch_on_again(int screen) {
    if (!modes_.empty()) expects_answers_ |= tell(screen, fmt::format("{}h", fmt::join(modes_, "h")));
}

void TerminalReports::discard_answers(int screen, int keyboard) {
    if (!std::exchange(expects_answers_, false) || !tell(screen, status.request)) return;
    const auto deadline = Clock::now() + longest_wait;
    std::string heard;
    while (heard.find(status.own_answer) == std::string::npos && Clock::now() < deadline &&
           becomes_ready(keyboard, POLLIN)) {
        std::array<char, 4096> block;
        const ssize_t count = read(keyboard, block.data(), block.size());
        if (count <= 0) return;
        heard.erase(0, heard.size() - std::min(heard.size(), status.own_answer.size()));
        heard.append(block.data(), count);
    }
}

}  // namespace agentbox
