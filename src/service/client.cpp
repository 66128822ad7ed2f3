#include "service/client.hpp"

#include <sys/syscall.h>

#include "service/control.hpp"
#include "service/registry.hpp"
#include "sys/text.hpp"

namespace agentbox::service {
namespace {

using namespace std::chrono_literals;

<<<<<<< ours
=======
[[noreturn]] void fail_for_absence(const Registry& registry, const Address& address) {
    const std::string_view noun = noun_for(address.kind);
    if (const auto words = registry.last_words(address))
        fail("the {} {} has ended: {}", noun, address.name, fmt::join(split(*words, '\n'), "; "));
    fail("no {} named {} is running; {}", noun, address.name,
         address.kind == Kind::pool ? "see 'agentbox pool list' and 'agentbox pool start'"
                                    : "see 'agentbox ps' and 'agentbox start'");
}

control::Link connect(const Address& address) {
    const Registry registry;
    Fd socket = registry.connect(address);
    if (!socket) fail_for_absence(registry, address);
    return control::Link(std::move(socket));
}

/// One command, from the caller's side of the control socket.
class Caller final : private Attendant::Line {
public:
    Caller(const Address& address, const Call& call, Result& result)
        : address_(address),
          call_(call),
          result_(result),
          server_(connect(address)),
          attendant_(*this, call.signals, call.streams, result) {}

    void run() {
        send_request();
        for (Wakeups wakeups; !has_ended() && !attendant_.delivery().aborted_by; attendant_.check_output()) {
            attendant_.watch_streams(wakeups);
            server_.watch_backlog(wakeups);
            wakeups.on_readable(server_.descriptor(), [this] {
                while (auto received = server_.receive()) hear(std::move(*received));
            });
            attendant_.watch_signals_and_clock(wakeups);
            if (!is_cancelled_) wakeups.on_readable(call_.cancel, [this] { cancel(); });
            wakeups.wait();
        }
        // Closing the connection is all that the server needs to hear, and it may be too busy to answer.
        if (const auto signal = attendant_.delivery().aborted_by) return set_killed(*signal);
        if (has_started_) deliver_and_wait();
        if (has_outcome_) return;
        if (!has_started_)
            fail("the {} {} ended before the command started", noun_for(address_.kind), address_.name);
        set_killed(SIGKILL);
        tell(result_.error.emplace("the sandbox's supervisor was killed"));
    }

private:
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
        const std::vector<int> streams = attendant_.streams().describe(request.spawn);
        server_.post(std::move(request), streams);
        attendant_.streams().close_inner_ends();
    }

    /// Such a value crosses anyway, and its name tells the audit log whether it is a secret.
    bool is_in_command(std::string_view value) const {
        return any_of(call_.command,
                      [&](const std::string& word) { return word.find(value) != std::string::npos; });
    }

    /// A pool plans and fetches credentials with the taker's variables. A named sandbox has done both.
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
            attendant_.start_clock(started->timeout);
            attendant_.start_streams(started->most_output);
        } else if (std::holds_alternative<protocol::TerminalOpened>(message)) {
            attendant_.hear_of_terminal(std::move(received.descriptors));
        } else if (std::holds_alternative<control::Suspended>(message)) {
            attendant_.hear_of_stop();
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
            throw Error(refused->reason);
        }
    }

    void deliver_and_wait() {
        const Delivery& delivery = attendant_.finish();
        server_.post(control::Delivered{delivery}, attendant_.streams().still_held());
        for (Wakeups wakeups; !has_outcome_ && !server_.has_ended(); wakeups.wait()) {
            server_.watch_backlog(wakeups);
            wakeups.on_readable(server_.descriptor(), [this] {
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
        // Under `run` the command inherits what we ignore. Here it does not, so it must not hear of it.
        if (audience == protocol::Audience::group && ends_a_process(number) && is_ignored(number)) return;
        server_.post_unless_behind(protocol::Signal{number, audience});
    }
    void kill(const Delivery& cause) override { server_.post(control::Kill{cause}); }
    bool has_ended() const override { return has_command_ended_ || has_outcome_ || server_.has_ended(); }

    const Address& address_;
    const Call& call_;
    Result& result_;
    control::Link server_;
    Attendant attendant_;
    bool has_started_ = false;
    bool is_cancelled_ = false;
    bool has_command_ended_ = false;
    bool has_outcome_ = false;
};

>>>>>>> theirs
bool becomes_readable(int descriptor, std::chrono::milliseconds patience) {
    pollfd readable{descriptor, POLLIN, 0};
    return retry_on_eintr([&] { return poll(&readable, 1, static_cast<int>(patience.count())); }) > 0;
}

/// Empty if it is not alive.
std::optional<Description> describe(const Registry& registry, const Address& address) {
    Description unknown{.name = address.name, .error = "it does not answer"};
    try {
        Fd socket = registry.connect(address);
        if (!socket) return std::nullopt;
        unknown.pid = peer_of(socket.get()).pid;
        control::Link server(std::move(socket));
        server.send(control::Describe{});
        if (!becomes_readable(server.descriptor(), 10s)) return unknown;
        auto answer = server.wait_and_receive();
        if (!answer) return std::nullopt;
        if (auto* described = std::get_if<control::Described>(&answer->message))
            return std::move(described->description);
        if (const auto* refused = std::get_if<control::Refused>(&answer->message))
            unknown.error = refused->reason;
    } catch (const Error& error) {
        unknown.error = error.what();
    }
    return unknown;
}

/// A script that tidies up should not fail because a limit was quicker, unless it asked for the changes.
int stop_the_dead(const Registry& registry, const Address& address, bool wants_more) {
    const std::optional<std::string> words = registry.last_words(address);
    if (!registry.clear_remains(address)) registry.fail_for_absence(address);
    const std::string message = fmt::format("the {} {} had ended already: {}", noun_for(address.kind),
                                            address.name, words.value_or("its supervisor was killed"));
    if (wants_more) throw Error(message);
    notice(message);
    return 0;
}

}  // namespace

std::vector<Description> list(Kind kind) {
    const Registry registry;
    std::vector<Description> found;
    for (const std::string& name : registry.names(kind)) {
        if (auto description = describe(registry, {kind, name})) found.push_back(std::move(*description));
    }
    return found;
}

std::optional<Description> find_sandbox(const std::string& name_or_id) {
    if (!is_valid_name(name_or_id)) return std::nullopt;
    if (auto named = describe(Registry(), {Kind::sandbox, name_or_id})) return named;
    std::vector<Description> all = list(Kind::sandbox);
    std::erase_if(all, [&](const Description& each) { return !each.id.starts_with(name_or_id); });
    return all.size() == 1 ? std::optional(std::move(all.front())) : std::nullopt;
}

Fd open_files(const std::string& name) {
    control::Link server(Registry().reach({Kind::sandbox, name}));
    auto [ours, theirs] = make_socket_pair();
    server.send(control::Files{}, {theirs.get()});
    const auto answer = server.wait_and_receive();
    if (const auto* refused = answer ? std::get_if<control::Refused>(&answer->message) : nullptr)
        throw Error(refused->reason);
    return std::move(ours);
}

int stop(const Address& address, const std::vector<PlacedSetting>& settings, Result* report) {
    const Registry registry;
    Fd socket = registry.connect(address);
    const bool wants_more = !settings.empty() || report != nullptr;
    if (!socket) return stop_the_dead(registry, address, wants_more);
    const Fd process(syscall(SYS_pidfd_open, peer_of(socket.get()).pid, 0));
    control::Link server(std::move(socket));
    server.send(control::Stop{settings, report != nullptr});

    std::optional<Result> result;
    try {
        while (auto received = server.wait_and_receive()) {
            control::Message& message = received->message;
            if (const auto* refused = std::get_if<control::Refused>(&message)) throw Error(refused->reason);
            if (const auto* news = std::get_if<control::Notice>(&message)) notice(news->line);
            if (auto* outcome = std::get_if<control::Outcome>(&message)) result = std::move(outcome->result);
        }
    } catch (const control::OtherVersion&) {
        if (wants_more)
            fail("{} was started by another version of agentbox; stop it with no options", address.name);
        check(syscall(SYS_pidfd_send_signal, process.get(), SIGTERM, nullptr, 0), "stop", address.name);
    }
    if (process) becomes_readable(process.get(), -1ms);
    if (!result && wants_more)
        fail("the {} {} ended before it could be stopped", noun_for(address.kind), address.name);
    if (!result) registry.clear_remains(address);
    if (report != nullptr) *report = *result;
    return result ? result->exit_code : 0;
}

}  // namespace agentbox::service
