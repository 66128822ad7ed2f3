#include "backends/guest/terminals.hpp"

#include <csignal>

#include "core/base/error.hpp"
#include "sys/files.hpp"

namespace agentbox::guest {
namespace {

using namespace std::chrono_literals;

constexpr auto pause_between_looks = 100ms;

/// Under EXTPROC the kernel passes input on as it is, whatever ICANON says. The one exception is that a lone
/// end-of-file key reads as no bytes.
bool set_line_mode(int terminal, bool collects_lines) {
    termios settings{};
    if (tcgetattr(terminal, &settings) < 0) return false;
    cfmakeraw(&settings);
    settings.c_lflag |= EXTPROC | (collects_lines ? ICANON : 0);
    settings.c_cc[VEOF] = CEOF;
    return tcsetattr(terminal, TCSANOW, &settings) == 0;
}

bool is_same_size(const winsize& one, const winsize& other) {
    return bytes_of(one) == bytes_of(other);
}

}  // namespace

Fd HostTerminals::open(StreamId id) {
    constexpr std::string_view step = "open a pseudo-terminal";
    Fd master = open_at(AT_FDCWD, (Path(terminals_folder) / "ptmx").str(), O_RDWR | O_NOCTTY);
    check(unlockpt(check(master.get(), step)), step);
    Fd terminal(check(ioctl(master.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC), step));
    if (!set_line_mode(terminal.get(), true)) throw SystemError(step, errno);
    streams_.accept(id, std::move(terminal), Multiplexer::Use::terminal);
    sizes_[id] = {};
    return master;
}

void HostTerminals::handle(const Frame& frame) {
    if (sizes_.contains(frame.id))
        set_line_mode(streams_.descriptor_of(frame.id), value_of<uint8_t>(frame.payload) != 0);
}

void HostTerminals::watch(Poller& poller) {
    std::erase_if(sizes_, [this](const auto& entry) { return streams_.descriptor_of(entry.first) < 0; });
    if (!sizes_.empty()) poller.at(Clock::now() + pause_between_looks, [] {});
    for (auto& [id, known] : sizes_) {
        winsize size{};
        if (ioctl(streams_.descriptor_of(id), TIOCGWINSZ, &size) < 0 || is_same_size(size, known)) continue;
        link_.send({FrameKind::resize, id, bytes_of(known = size)});
    }
}

StreamId GuestTerminals::attach(Fd master, protocol::JobId job) {
    const StreamId id = streams_.open(std::move(master), Multiplexer::Use::terminal);
    terminals_[id] = {job};
    link_.send({FrameKind::attach, id, bytes_of(Attachment::terminal)});
    return id;
}

bool GuestTerminals::handle(const Frame& frame) {
    if (frame.kind == FrameKind::resize) {
        resize(frame);
    } else if (frame.kind == FrameKind::data && raise_ && has(frame.id)) {
        type(frame);
    } else {
        return false;
    }
    return true;
}

void GuestTerminals::resize(const Frame& frame) {
    const int master = streams_.descriptor_of(frame.id);
    const auto size = value_of<winsize>(frame.payload);
    winsize before{};
    if (ioctl(master, TIOCGWINSZ, &before) < 0 || is_same_size(before, size)) return;
    ioctl(master, TIOCSWINSZ, &size);
    if (raise_) signal(frame.id, SIGWINCH);
}

void GuestTerminals::type(const Frame& frame) {
    constexpr std::pair<int, int> signal_keys[] = {{VINTR, SIGINT}, {VQUIT, SIGQUIT}, {VSUSP, SIGTSTP}};
    std::string keys(frame.payload);
    termios settings{};
    if (tcgetattr(streams_.descriptor_of(frame.id), &settings) == 0 && (settings.c_lflag & ISIG) != 0) {
        for (const auto& [role, number] : signal_keys) {
            const cc_t key = settings.c_cc[role];
            if (key != _POSIX_VDISABLE && std::erase(keys, static_cast<char>(key)) > 0)
                signal(frame.id, number);
        }
    }
    if (const auto used = static_cast<uint32_t>(frame.payload.size() - keys.size()); used > 0)
        link_.send({FrameKind::taken, frame.id, bytes_of(used)});
    streams_.handle({FrameKind::data, frame.id, keys});
}

void GuestTerminals::signal(StreamId id, int number) const {
    raise_({number, protocol::Audience::foreground, terminals_.at(id).job});
}

void GuestTerminals::watch(Poller& poller) {
    std::erase_if(terminals_, [this](const auto& entry) { return streams_.descriptor_of(entry.first) < 0; });
    if (!terminals_.empty()) poller.at(Clock::now() + pause_between_looks, [] {});
    for (auto& [id, terminal] : terminals_) {
        termios settings{};
        if (tcgetattr(streams_.descriptor_of(id), &settings) < 0) continue;
        const bool collects_lines = (settings.c_lflag & ICANON) != 0;
        if (std::exchange(terminal.collects_lines, collects_lines) != collects_lines)
            link_.send({FrameKind::line_mode, id, bytes_of(static_cast<uint8_t>(collects_lines))});
    }
}

}  // namespace agentbox::guest
