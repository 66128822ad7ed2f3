// The server's loop. It answers everything itself but the tools, each of which blocks on a thread of its own.

#include "mcp/server.hpp"

#include <sys/eventfd.h>
#include <sys/signalfd.h>

#include <csignal>
#include <future>
#include <list>

#include "lifecycle/result.hpp"
#include "mcp/lines.hpp"
#include "mcp/tools.hpp"
#include "stdio/signals.hpp"
#include "sys/text.hpp"

namespace agentbox::mcp {
namespace {

using namespace std::chrono_literals;

constexpr size_t most_calls = 32;
constexpr size_t most_bytes_in_calls = 3 * Lines::longest;
constexpr auto progress_interval = 5s;
/// For a script that writes its requests and closes. Clients wait two seconds before they send SIGTERM.
constexpr auto grace_after_input = 1s;

Fd make_event() {
    return Fd(check(eventfd(0, EFD_CLOEXEC), "create an event"));
}

/// Collects the responses to one line, and sends them when its last request lets go.
class Reply {
public:
    Reply(Lines& lines, bool is_batch) : lines_(lines), is_batch_(is_batch) {}
    Reply(const Reply&) = delete;
    ~Reply() {
        if (!responses_.empty())
            lines_.send(is_batch_ ? fmt::format("[{}]", fmt::join(responses_, ",")) : responses_.front());
    }

    void add(const json::object& response) { responses_.push_back(json::serialize(response)); }

private:
    Lines& lines_;
    bool is_batch_;
    std::vector<std::string> responses_;
};

struct Call {
    Request request;
    size_t bytes = 0;              ///< that the request takes
    std::shared_ptr<Reply> reply;  ///< null once it is cancelled
    Fd cancelled = make_event();
    Fd done = make_event();
    Clock::time_point started = Clock::now();
    int progress_sent = 0;
    std::future<json::object> result;  ///< last, since it waits for the thread that uses the rest

    void cancel() {
        reply.reset();
        eventfd_write(cancelled.get(), 1);
    }
};

size_t bytes_in(const json::value& value);

size_t bytes_in(const json::object& object) {
    size_t bytes = 0;
    for (const auto& member : object) bytes += sizeof member + member.key().size() + bytes_in(member.value());
    return bytes;
}

size_t bytes_in(const json::value& value) {
    if (value.is_object()) return bytes_in(value.get_object());
    if (value.is_string()) return value.get_string().size();
    if (!value.is_array()) return 0;
    size_t bytes = 0;
    for (const json::value& item : value.get_array()) bytes += sizeof item + bytes_in(item);
    return bytes;
}

json::array describe(const std::vector<Tool>& tools) {
    json::array descriptions;
    for (const Tool& tool : tools) descriptions.push_back(tool.description);
    return descriptions;
}

/// A client that has finished still reads; one that has died does not.
bool is_stdout_closed() {
    pollfd output{STDOUT_FILENO, 0, 0};
    return poll(&output, 1, 0) > 0;
}

Fd take_ending_signals() {
    sigset_t ending;
    sigemptyset(&ending);
    for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) {
        if (!is_ignored(number)) sigaddset(&ending, number);
    }
    check(sigprocmask(SIG_BLOCK, &ending, nullptr), "block signals");
    std::signal(SIGPIPE, SIG_IGN);
    return Fd(check(signalfd(-1, &ending, SFD_CLOEXEC), "watch for signals"));
}

class Server {
public:
    Server(ServedSandbox& sandbox, const std::string& version)
        : sandbox_(sandbox),
          protocol_(version, instructions_for(sandbox.policy(), sandbox.fate_of_changes()),
                    describe(tools_)) {}

    int run() {
        std::optional<Clock::time_point> last_moment;
        for (Poller poller; !signal_ && lines_.has_reader(); poller.wait()) {
            std::erase_if(calls_, [](const Call& call) { return !call.result.valid(); });
            if (lines_.has_input_ended() && !last_moment) last_moment = Clock::now() + grace_after_input;
            if (last_moment && (Clock::now() >= *last_moment || (calls_.empty() && lines_.is_flushed())))
                break;
            if (last_moment) poller.at(*last_moment, [] {});
            watch(poller);
        }
        const auto is_unanswered = [](const Call& call) { return call.reply != nullptr; };
        const bool is_cut_short =
            signal_ || !lines_.has_reader() || is_stdout_closed() || any_of(calls_, is_unanswered);
        for (Call& call : calls_) call.cancel();
        const int code = sandbox_.stop(is_cut_short);
        calls_.clear();
        return signal_ ? exit_code::signal_base + *signal_ : code;
    }

private:
    void watch(Poller& poller) {
        poller.on_readable(signals_.get(), [this] {
            signalfd_siginfo info{};
            if (read(signals_.get(), &info, sizeof info) > 0) signal_ = static_cast<int>(info.ssi_signo);
        });
        lines_.watch(poller);
        for (Call& call : calls_) {
            poller.on_readable(call.done.get(), [&] { finish(call); });
            if (call.reply && call.request.meta("progressToken") != nullptr)
                poller.at(call.started + (call.progress_sent + 1) * progress_interval,
                          [&] { tell_progress(call); });
        }
    }

    void hear(std::string_view line) {
        try {
            auto [message, is_cut] = parse_line(line);
            if (is_cut) return refuse(too_many_values(), id_of(message));
            const bool is_batch = message.is_array() && protocol_.takes_batches();
            if (is_batch && (message.get_array().empty() || message.get_array().size() > most_calls))
                throw ProtocolError(Code::invalid_request,
                                    fmt::format("a batch holds 1 to {} messages", most_calls));
            const auto reply = std::make_shared<Reply>(lines_, is_batch);
            if (!is_batch) return handle(std::move(message), reply);
            for (json::value& part : message.get_array()) handle(std::move(part), reply);
        } catch (const ProtocolError& error) {
            refuse(error);
        }
    }

    void refuse(const ProtocolError& error, const json::value& id = nullptr) {
        lines_.send(json::serialize(protocol_.failure(id, error)));
    }

    void handle(json::value message, const std::shared_ptr<Reply>& reply) {
        const json::value id = id_of(message);
        try {
            std::optional<Request> request = read_request(std::move(message));
            if (!request) return;
            if (id.is_null()) return note(*request);
            if (find_call(id) != nullptr)
                throw ProtocolError(Code::invalid_request, "that id is still in use");
            if (std::optional<json::object> result = protocol_.answer(*request))
                return reply->add(protocol_.success(*request, std::move(*result)));
            start(std::move(*request), reply);
        } catch (const ProtocolError& error) {
            reply->add(protocol_.failure(id, error));
        } catch (const std::exception& error) {
            reply->add(protocol_.failure(id, {Code::internal_error, error.what()}));
        }
    }

    void note(Request& notification) {
        if (notification.method != "notifications/cancelled") return;
        if (Call* call = find_call(notification.params["requestId"])) call->cancel();
    }

    Call* find_call(const json::value& id) {
        const auto found = std::ranges::find_if(
            calls_, [&](const Call& call) { return call.reply && call.request.id == id; });
        return found == calls_.end() ? nullptr : &*found;
    }

    const Tool& find_tool(const json::value& name) const {
        if (!name.is_string()) throw ProtocolError(Code::invalid_params, "tools/call needs the string name");
        for (const Tool& tool : tools_) {
            if (tool.description.at("name") == name) return tool;
        }
        throw ProtocolError(Code::invalid_params,
                            fmt::format("there is no tool {}", quoted(name.get_string())));
    }

    void start(Request request, const std::shared_ptr<Reply>& reply) {
        const Tool& tool = find_tool(request.params["name"]);
        json::value& arguments = request.params["arguments"];
        if (arguments.is_null()) arguments.emplace_object();
        if (!arguments.is_object()) throw ProtocolError(Code::invalid_params, "arguments must be an object");
        tool.check(arguments.get_object());
        if (calls_.size() >= most_calls) fail("{} calls are running; wait for one, or cancel it", most_calls);
        const size_t bytes = bytes_in(request.params);
        size_t total = bytes;
        for (const Call& running : calls_) total += running.bytes;
        if (total > most_bytes_in_calls)
            fail("the calls that are running hold over {} MiB with this one; wait for one, or cancel it",
                 most_bytes_in_calls >> 20);

        Call& call = calls_.emplace_back(Call{std::move(request), bytes});
        call.result = std::async(std::launch::async, [this, &tool, &call] {
            const auto announce = [](const Fd* done) { eventfd_write(done->get(), 1); };
            const std::unique_ptr<const Fd, decltype(announce)> at_the_end(&call.done);
            return tool.call(
                {call.request.params.at("arguments").as_object(), sandbox_, call.cancelled.get()});
        });
        call.reply = reply;
    }

    void finish(Call& call) {
        const std::shared_ptr<Reply> reply = std::move(call.reply);
        try {
            json::object result = call.result.get();
            if (reply) reply->add(protocol_.success(call.request, std::move(result)));
        } catch (const std::exception& error) {
            if (reply) reply->add(protocol_.failure(call.request.id, {Code::internal_error, error.what()}));
        }
    }

    /// Clients give up on a silent request after a minute or so.
    void tell_progress(Call& call) {
        const auto seconds = (++call.progress_sent * progress_interval).count();
        if (!call.reply || !lines_.is_flushed()) return;
        const json::object params{{"progressToken", *call.request.meta("progressToken")},
                                  {"progress", seconds}};
        lines_.send(json::serialize(
            json::object{{"jsonrpc", "2.0"}, {"method", "notifications/progress"}, {"params", params}}));
    }

    ServedSandbox& sandbox_;
    const std::vector<Tool> tools_ = make_tools();
    Protocol protocol_;
    Fd signals_ = take_ending_signals();
    std::optional<int> signal_;
    Lines lines_{{[this](std::string_view line) { hear(line); },
                  [this] {
                      refuse({Code::invalid_request,
                              fmt::format("a message is longer than {} MiB", Lines::longest >> 20)});
                  }}};
    std::list<Call> calls_;
};

}  // namespace
}  // namespace agentbox::mcp

namespace agentbox {

int serve_mcp(Policy policy, const Host& host, const std::string& version) {
    mcp::ServedSandbox sandbox(std::move(policy), host);
    return mcp::Server(sandbox, version).run();
}

}  // namespace agentbox
