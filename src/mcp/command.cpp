#include "mcp/command.hpp"

#include <sys/eventfd.h>
#include <sys/mman.h>

#include "core/base/error.hpp"
#include "service/control/client.hpp"
#include "sys/text.hpp"

namespace agentbox::mcp {
namespace {

constexpr uint64_t most_captured = uint64_t{16} << 20;
constexpr size_t most_news = 50;  // of each kind
constexpr size_t longest_notice = 1000;

Fd file_holding(std::string_view bytes) {
    Fd file(memfd_create("stdin", MFD_CLOEXEC));
    if (!file || !try_write_all(file.get(), bytes) || lseek(file.get(), 0, SEEK_SET) < 0)
        throw SystemError("hold the command's input", errno);
    return file;
}

void note_last_line(std::string& line, std::string_view output) {
    constexpr size_t longest = 200;
    output = trim(output);
    if (!output.empty()) line = valid_utf8(output.substr(output.find_last_of("\r\n") + 1, longest));
}

}  // namespace

Fd make_event() {
    return Fd(check(eventfd(0, EFD_CLOEXEC), "create an event"));
}

bool is_readable(int descriptor) {
    pollfd wanted{descriptor, POLLIN, 0};
    return poll(&wanted, 1, 0) > 0;
}

void News::note(std::string_view line) {
    if (notices.size() == most_news) notices.erase(notices.begin());
    notices.push_back(valid_utf8(line.substr(0, longest_notice)));
}

void News::add(const News& more) {
    for (const Denial& denial : more.denials) {
        if (denials.size() < most_news) denials.push_back(denial);
    }
    for (const std::string& line : more.notices) note(line);
}

void News::add(const Result& result) {
    add(News{result.denials.entries});
    for (const std::string& limit : result.limits_reached) note(fmt::format("limits.{} was reached", limit));
}

Result run_errand(const std::string& sandbox, const Errand& errand, const Hooks& hooks) {
    const Fd input = errand.input.empty() ? Fd() : file_holding(errand.input);
    Result result;
    result.is_reported = true;
    service::Call call{.command = errand.command,
                       .settings = errand.settings,
                       .streams = {.capture = true,
                                   .pass_stdin = static_cast<bool>(input),
                                   .input = input.get(),
                                   .most_captured = hooks.on_output ? UINT64_MAX : most_captured},
                       .cancel = hooks.cancelled,
                       .on_notice = hooks.on_notice};
    call.on_turn = [&] {
        if (hooks.on_output)
            hooks.on_output(std::exchange(result.captured_stdout, {}),
                            std::exchange(result.captured_stderr, {}));
    };
    try {
        service::call({service::Kind::sandbox, sandbox}, call, result);
    } catch (const Error& error) {
        fail("{}; if the sandbox has ended, get a new one from create_sandbox, or restart this server",
             error.what());
    }
    call.on_turn();
    return result;
}

Command::Command(const std::string& sandbox, Errand errand)
    : killed_(make_event()), thread_(&Command::live, this, sandbox, std::move(errand)) {}

Command::~Command() {
    kill();
    thread_.join();
}

void Command::kill() {
    eventfd_write(killed_.get(), 1);
}

void Command::wait(Clock::time_point until, const std::function<bool(const State&)>& is_enough) {
    std::unique_lock lock(mutex_);
    changed_.wait_until(lock, until, [&] { return state_.result || is_enough(state_); });
}

void Command::live(const std::string& sandbox, const Errand& errand) {
    const auto on_notice = [&](std::string_view line) {
        with_state([&](State& state) { state.news.note(line); });
    };
    const auto on_output = [&](std::string_view out, std::string_view err) {
        if (out.empty() && err.empty()) return;
        const std::scoped_lock lock(mutex_);
        if (errand.greets && !state_.has_greeted && out.starts_with('\0')) {
            state_.has_greeted = true;
            out.remove_prefix(1);
        }
        state_.out.add(out);
        state_.err.add(err);
        note_last_line(state_.last_line, err);
        note_last_line(state_.last_line, out);
        changed_.notify_all();
    };
    Result result;
    try {
        result = run_errand(sandbox, errand, {killed_.get(), on_notice, on_output});
    } catch (const std::exception& error) {
        result.error = error.what();
    }
    const std::scoped_lock lock(mutex_);
    state_.news.add(result);
    state_.result = std::move(result);
    changed_.notify_all();
}

}  // namespace agentbox::mcp
