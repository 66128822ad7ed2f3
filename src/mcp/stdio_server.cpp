// The server on stdin and stdout.

#include "mcp/dispatcher.hpp"
#include "mcp/ending_signals.hpp"
#include "mcp/lines.hpp"
#include "mcp/server.hpp"

namespace agentbox::mcp {
namespace {

static_assert(Lines::longest == longest_message);
/// For a script that writes its requests and closes. Clients wait two seconds before they send SIGTERM.
constexpr auto grace_after_input = std::chrono::seconds(1);

/// A client that has finished still reads; one that has died does not.
bool is_stdout_closed() {
    pollfd output{STDOUT_FILENO, 0, 0};
    return poll(&output, 1, 0) > 0;
}

class StdioServer {
public:
    StdioServer(Sandboxes& sandboxes, const std::string& version)
        : sandboxes_(sandboxes), dispatcher_(sandboxes, version) {}

    int run() {
        std::optional<Clock::time_point> last_moment;
        for (Poller poller; !signals_.exit_code() && lines_.has_reader(); poller.wait()) {
            if (lines_.has_input_ended() && !last_moment) last_moment = Clock::now() + grace_after_input;
            if (last_moment &&
                (Clock::now() >= *last_moment || (dispatcher_.is_idle() && lines_.is_flushed())))
                break;
            if (last_moment) poller.at(*last_moment, [] {});
            signals_.watch(poller);
            lines_.watch(poller);
            dispatcher_.watch(poller);
        }
        const bool is_cut_short =
            signals_.exit_code() || !lines_.has_reader() || is_stdout_closed() || dispatcher_.owes_answers();
        dispatcher_.cancel_all();
        return signals_.exit_code().value_or(sandboxes_.stop(is_cut_short));
    }

private:
    void hear(std::string_view line) {
        const auto notify = [this](const std::string& text) {
            if (!text.empty() && lines_.is_flushed()) lines_.send(text);
        };
        const auto respond = [this](const std::string& text, std::optional<Code> /*failure*/) {
            if (!text.empty()) lines_.send(text);
        };
        dispatcher_.hear(line, {.notify = notify, .respond = respond});
    }

    void refuse_overlong() {
        const ProtocolError error(Code::invalid_request,
                                  fmt::format("a message is longer than {} MiB", longest_message >> 20));
        lines_.send(json::serialize(dispatcher_.protocol().failure(nullptr, error)));
    }

    Sandboxes& sandboxes_;
    EndingSignals signals_;
    Lines lines_{{[this](std::string_view line) { hear(line); }, [this] { refuse_overlong(); }}};
    Dispatcher dispatcher_;
};

}  // namespace

int serve_stdio(const Policy& policy, const Host& host, const std::string& version) {
    Sandboxes sandboxes(policy, host, true);
    return StdioServer(sandboxes, version).run();
}

}  // namespace agentbox::mcp
