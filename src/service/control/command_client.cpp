#include "jobs/process_settings.hpp"
#include "service/command/file_errors.hpp"
#include "service/control/client.hpp"
#include "service/control/protocol.hpp"
#include "service/control/registry.hpp"
#include "stdio/command_io.hpp"
#include "supervisor/interactive.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox::service {
namespace {

/// One command, from the caller's side of the control socket.
class CommandClient final : private CommandIo::Control {
public:
    CommandClient(const Address& address, const Call& call, Result& result)
        : address_(address),
          call_(call),
          result_(result),
          server_(Registry().reach(address)),
          io_(*this, call.signals, choose_streams(), result) {}

    void run() {
        send_request();
        try {
            see_through();
        } catch (const SystemError& error) {
            give_up(error);
        } catch (const Error& error) {
            if (!has_started_) throw;  // only then is it a refusal
            give_up(error);
        }
    }

private:
    StreamChoice choose_streams() {
        StreamChoice choice = call_.streams;
        if (call_.back_channel >= 0) choice.pass_stdin = false;
        if (call_.explains_files)
            choice.on_errors = [this](std::string_view bytes) { complaints_.add(bytes); };
        return choice;
    }

    void send_complaints() {
        if (auto lines = complaints_.take(); !lines.empty())
            server_.post(control::Complaints{std::move(lines)});
    }

    void give_up(const Error& error) {
        io_.release_terminal();
        set_killed(SIGKILL);
        tell(result_.error.emplace(
            fmt::format("the command was killed, perhaps after it had run: {}", error.what())));
    }

    void see_through() {
        for (Poller poller; !has_ended() && !io_.delivery().aborted_by; io_.check_output()) {
            report_early();
            io_.watch_streams(poller);
            server_.watch_backlog(poller);
            poller.on_readable(server_.descriptor(), [this] {
                while (auto received = server_.receive()) hear(std::move(*received));
            });
            io_.watch_signals_and_clock(poller);
            if (!is_cancelled_) poller.on_readable(call_.cancel, [this] { cancel(); });
            poller.wait();
            if (call_.on_turn) call_.on_turn();
        }
        // Closing the connection is all that the server needs to hear, and it may be too busy to answer.
        if (const auto signal = io_.delivery().aborted_by) return set_killed(*signal);
        if (has_started_) deliver_and_wait();
        if (has_outcome_) return;
        if (!has_started_)
            throw Unavailable(fmt::format("the {} {} ended before the command started",
                                          noun_for(address_.kind), address_.name));
        set_killed(SIGKILL);
        tell(result_.error.emplace("the sandbox's supervisor was killed"));
    }

    void send_request() {
        control::Exec request{{call_.command}, call_.settings, call_.profiles};
        for (char** entry = environ; *entry != nullptr; ++entry) {
            const std::string_view text = *entry;
            const size_t equals = text.find('=');
            if (equals == std::string_view::npos) continue;
            if (is_needed(text.substr(0, equals)) || is_in_command(text.substr(equals + 1)))
                request.callers_variables.emplace(text.substr(0, equals), text.substr(equals + 1));
        }
        request.result_file = call_.result_file;
        request.is_reported = result_.is_reported;
        if (address_.kind == Kind::pool) server_.post(control::Take{}, {STDERR_FILENO});
        const std::unique_ptr<char, decltype(&free)> folder(getcwd(nullptr, 0), free);
        if (folder) request.callers_folder = Path(folder.get());
        request.variables = call_.variables;
        if (call_.signals != nullptr) request.spawn.inherited = own_process_settings();
        std::vector<int> streams = io_.streams().describe(request.spawn);
        if (call_.back_channel >= 0) {
            request.spawn.streams[STDIN_FILENO] = protocol::Stream::passed;
            streams.insert(streams.begin(), call_.back_channel);
        }
        if (is_interactive_shell(request.spawn)) io_.warn_of_limits();
        server_.post(std::move(request), streams);
        io_.streams().close_inner_ends();
    }

    /// Such a value crosses anyway, and its name tells the audit log whether it is a secret.
    bool is_in_command(std::string_view value) const {
        return any_of(call_.command,
                      [&](const std::string& word) { return word.find(value) != std::string::npos; });
    }

    /// A pool plans and fetches credentials with the client's variables. A named sandbox has done both.
    bool is_needed(std::string_view variable) const {
        return address_.kind == Kind::pool || variable == "TERM" ||
               any_of(call_.settings, [&](const PlacedSetting& placed) {
                   const auto* names = std::get_if<List>(&placed.setting.value);
                   return placed.setting.key == "environment.pass" && names != nullptr &&
                          contains(*names, variable);
               });
    }

    void hear(control::Link::Received received) {
        control::Message& message = received.message;
        if (const auto* started = std::get_if<control::Started>(&message)) {
            has_started_ = true;
            io_.start_clock(started->timeout);
            io_.start_streams(started->most_output);
        } else if (std::holds_alternative<protocol::TerminalOpened>(message)) {
            io_.hear_of_terminal(std::move(received.descriptors));
        } else if (std::holds_alternative<control::Suspended>(message)) {
            io_.hear_of_stop();
        } else if (std::holds_alternative<control::Ended>(message)) {
            has_command_ended_ = true;
        } else if (const auto* news = std::get_if<control::Notice>(&message)) {
            tell(news->line);
        } else if (auto* outcome = std::get_if<control::Outcome>(&message)) {
            outcome->result.captured_stdout = std::move(result_.captured_stdout);
            outcome->result.captured_stderr = std::move(result_.captured_stderr);
            result_ = std::move(outcome->result);
            has_outcome_ = true;
        } else if (const auto* refused = std::get_if<control::Refused>(&message)) {
            refused->rethrow();
        }
    }

    /// Spares a round trip once the command has ended.
    void report_early() {
        if (has_reported_early_ || is_cancelled_) return;
        const std::optional<Delivery> delivery = io_.settled_delivery();
        has_reported_early_ = delivery.has_value();
        if (!delivery) return;
        send_complaints();
        server_.post(control::Drained{*delivery});
    }

    void deliver_and_wait() {
        const Delivery& delivery = io_.finish();
        if (has_outcome_) return;
        send_complaints();
        server_.post(control::Delivered{delivery}, io_.streams().still_held());
        for (Poller poller; !has_outcome_ && !server_.has_ended(); poller.wait()) {
            server_.watch_backlog(poller);
            poller.on_readable(server_.descriptor(), [this] {
                while (auto received = server_.receive()) hear(std::move(*received));
            });
        }
    }

    void cancel() {
        is_cancelled_ = true;
        kill({.aborted_by = SIGKILL});
    }

    void set_killed(int signal) {
        result_.reason = Reason::signaled;
        result_.signal = signal;
        result_.exit_code = exit_code::signal_base + signal;
    }

    void tell(std::string_view line) const { call_.on_notice ? call_.on_notice(line) : notice(line); }

    void signal(int number, protocol::Audience audience) override {
        // A guest's command does not inherit what we ignore, so it must not hear of it.
        if (audience == protocol::Audience::group && ends_a_process(number) && is_ignored(number)) return;
        server_.post_unless_behind(protocol::Signal{number, audience});
    }
    void kill(const Delivery& cause) override { server_.post(control::Kill{cause}); }
    bool has_ended() const override { return has_command_ended_ || has_outcome_ || server_.has_ended(); }

    const Address& address_;
    const Call& call_;
    Result& result_;
    control::Link server_;
    ComplaintFinder complaints_;
    CommandIo io_;
    bool has_started_ = false;
    bool has_reported_early_ = false;
    bool is_cancelled_ = false;
    bool has_command_ended_ = false;
    bool has_outcome_ = false;
};

}  // namespace

void call(const Address& address, const Call& call, Result& result) try {
    CommandClient(address, call, result).run();
} catch (const control::OtherVersion& error) {
    fail("cannot use the {} {}: {}", noun_for(address.kind), address.name, error.what());
}

}  // namespace agentbox::service
