// The parser asks for each piece of input and waits for it, so neither side ever writes while the other does.

#include "image/confined_parser.hpp"

#include <seccomp.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <memory>

#include "core/base/error.hpp"
#include "sys/files.hpp"

namespace agentbox::image {
namespace {

enum class Kind : uint32_t { wants_input, input, output, failure, end };

class Link {
public:
    explicit Link(Fd socket) : socket_(std::move(socket)) {}

    bool send(Kind kind, std::string_view bytes = {}) const {
        const Header header{kind, static_cast<uint32_t>(bytes.size())};
        return send_all({reinterpret_cast<const char*>(&header), sizeof header}) && send_all(bytes);
    }

    /// Nothing if the other side is gone, or breaks the form.
    std::optional<Kind> receive() {
        Header header{};
        if (!receive_all(&header, sizeof header) || header.size > largest_piece) return std::nullopt;
        bytes_.resize(header.size);
        return receive_all(bytes_.data(), bytes_.size()) ? std::optional(header.kind) : std::nullopt;
    }

    /// Of the last message.
    std::string_view bytes() const { return bytes_; }

private:
    struct Header {
        Kind kind;
        uint32_t size;
    };

    bool send_all(std::string_view bytes) const {
        while (!bytes.empty()) {
            const ssize_t sent = retry_on_eintr(
                [&] { return ::send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL); });
            if (sent < 0) return false;
            bytes.remove_prefix(sent);
        }
        return true;
    }

    bool receive_all(void* place, size_t size) const {
        for (size_t done = 0; done < size;) {
            const ssize_t count = retry_on_eintr(
                [&] { return read(socket_.get(), static_cast<char*>(place) + done, size - done); });
            if (count <= 0) return false;
            done += count;
        }
        return true;
    }

    Fd socket_;
    std::string bytes_;
};

void allow_only_computing() {
    const std::unique_ptr<void, void (*)(void*)> filter(seccomp_init(SCMP_ACT_ERRNO(EPERM)), seccomp_release);
    int result = filter ? 0 : -ENOMEM;
    for (const int call : {SCMP_SYS(read), SCMP_SYS(sendto), SCMP_SYS(brk), SCMP_SYS(mmap), SCMP_SYS(mremap),
                           SCMP_SYS(munmap), SCMP_SYS(futex), SCMP_SYS(setitimer), SCMP_SYS(exit_group)}) {
        if (result == 0) result = seccomp_rule_add(filter.get(), SCMP_ACT_ALLOW, call, 0);
    }
    if (result == 0) result = seccomp_load(filter.get());
    if (result < 0) throw SystemError("confine the archive's parser with seccomp", -result);
}

void shed_inheritance(unsigned socket) {
    constexpr std::string_view step = "confine the archive's parser";
    check(prctl(PR_SET_PDEATHSIG, SIGKILL), step);
    if (socket > 0) check(close_range(0, socket - 1, 0), step);
    check(close_range(socket + 1, INT32_MAX, 0), step);  // gVisor takes no greater number
    // What the parser knows it can put into the image. The environment ends at the executable's name.
    const auto* end = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
    if (end > program_invocation_name) std::memset(program_invocation_name, 0, end - program_invocation_name);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    signal(SIGVTALRM, SIG_DFL);
}

[[noreturn]] void serve(const Parse& parse, Fd socket) {
    const int descriptor = socket.get();
    Link link(std::move(socket));
    try {
        shed_inheritance(descriptor);
        allow_only_computing();
        const Chunks input = [&] {
            if (!link.send(Kind::wants_input) || link.receive() != Kind::input) _exit(EXIT_FAILURE);
            return link.bytes();
        };
        parse(input, [&](std::string_view piece) {
            if (!link.send(Kind::output, piece)) _exit(EXIT_FAILURE);
        });
        link.send(Kind::end);
    } catch (const std::exception& error) {
        link.send(Kind::failure, error.what());
    }
    _exit(EXIT_SUCCESS);
}

class Parser {
public:
    Parser(pid_t pid, Fd socket, Chunks source)
        : pid_(pid), link_(std::move(socket)), source_(std::move(source)) {}
    Parser(const Parser&) = delete;
    ~Parser() { end(); }

    std::string_view next() {
        while (pid_ != 0) {
            const std::optional<Kind> kind = link_.receive();
            if (kind == Kind::output && !link_.bytes().empty()) return link_.bytes();
            if (kind == Kind::wants_input && link_.send(Kind::input, next_input())) continue;
            const int signal = end();
            if (kind == Kind::end) break;
            if (kind == Kind::failure) throw Error(std::string(link_.bytes()));
            if (signal == SIGVTALRM) fail("the archive decompresses to nothing; do not trust it");
            fail("the archive's parser was stopped ({}); check this machine's limits, and the source",
                 strsignal(signal));
        }
        return {};
    }

private:
    std::string_view next_input() {
        if (unsent_.empty()) unsent_ = source_();
        const std::string_view piece = unsent_.substr(0, largest_piece);
        unsent_.remove_prefix(piece.size());
        return piece;
    }

    /// Returns the signal that it died of.
    int end() {
        int status = 0;
        const pid_t pid = std::exchange(pid_, 0);
        if (pid != 0 && kill(pid, SIGKILL) == 0) retry_on_eintr([&] { return waitpid(pid, &status, 0); });
        return WIFSIGNALED(status) ? WTERMSIG(status) : SIGKILL;
    }

    pid_t pid_;
    Link link_;
    Chunks source_;
    std::string_view unsent_;
};

}  // namespace

Chunks parse_confined(const Parse& parse, Chunks source) {
    auto [ours, its] = make_socket_pair();
    const pid_t pid = check(fork(), "start the archive's parser");
    if (pid == 0) serve(parse, std::move(its));
    const auto parser = std::make_shared<Parser>(pid, std::move(ours), std::move(source));
    return [parser] { return parser->next(); };
}

}  // namespace agentbox::image
