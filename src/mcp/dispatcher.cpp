#include "mcp/dispatcher.hpp"

#include <sys/eventfd.h>

#include <future>

#include "sys/text.hpp"

namespace agentbox::mcp {
namespace {

using namespace std::chrono_literals;

constexpr size_t most_calls = 32;
constexpr size_t most_bytes_in_calls = 3 * longest_message;
/// Clients give up on a silent request after a minute or so.
constexpr auto progress_interval = 5s;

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

}  // namespace

/// Collects the responses to one message, and sends them when its last request lets go.
struct Dispatcher::Reply {
    explicit Reply(Caller its_caller) : caller(std::move(its_caller)) {}
    Reply(const Reply&) = delete;
    ~Reply() {
        if (responses.empty()) {
            caller.respond("", std::nullopt);
        } else if (is_batch) {
            caller.respond(fmt::format("[{}]", fmt::join(responses, ",")), std::nullopt);
        } else {
            caller.respond(responses.front(), failure);
        }
    }

    void add(const json::object& response) { responses.push_back(json::serialize(response)); }

    Caller caller;
    bool is_batch = false;
    std::vector<std::string> responses;
    std::optional<Code> failure;
};

struct Dispatcher::Call {
    Call(Request its_request, size_t its_bytes, Sandboxes& sandboxes)
        : request(std::move(its_request)),
          bytes(its_bytes),
          use(request.params.at("arguments").as_object(), sandboxes, cancelled.get()) {}

    void cancel() {
        reply.reset();
        eventfd_write(cancelled.get(), 1);
    }

    Request request;
    size_t bytes;                  ///< that the request takes
    std::shared_ptr<Reply> reply;  ///< null once it is cancelled
    Fd cancelled = make_event();
    Fd done = make_event();
    ToolCall use;
    Clock::time_point started = Clock::now();
    int progress_sent = 0;
    std::future<json::object> result;  ///< last, since it waits for the thread that uses the rest
};

Dispatcher::Dispatcher(Sandboxes& sandboxes, const std::string& version)
    : sandboxes_(sandboxes),
      tools_(make_tools(sandboxes.has_main())),
      protocol_(version, sandboxes.instructions(), describe(tools_)) {}

Dispatcher::~Dispatcher() {
    for (Call& call : calls_) call.cancel();
}

void Dispatcher::watch(Poller& poller) {
    std::erase_if(calls_, [](const Call& call) { return !call.result.valid(); });
    for (Call& call : calls_) {
        poller.on_readable(call.done.get(), [&] { finish(call); });
        if (call.reply)
            poller.at(call.started + (call.progress_sent + 1) * progress_interval,
                      [&] { tell_progress(call); });
    }
}

bool Dispatcher::owes_answers() const {
    return any_of(calls_, [](const Call& call) { return call.reply != nullptr; });
}

bool Dispatcher::is_idle() const {
    return !any_of(calls_, [](const Call& call) { return call.result.valid(); });
}

void Dispatcher::cancel_all(const std::optional<std::string>& scope) {
    for (Call& call : calls_) {
        if (call.reply && (!scope || call.reply->caller.scope == *scope)) call.cancel();
    }
}

void Dispatcher::hear(std::string_view text, Caller caller) {
    const auto reply = std::make_shared<Reply>(std::move(caller));
    try {
        auto [message, is_cut] = parse_line(text);
        if (is_cut) return refuse(*reply, id_of(message), too_many_values());
        if (!message.is_array() || !protocol_.takes_batches()) return handle(std::move(message), reply);
        if (message.get_array().empty() || message.get_array().size() > most_calls)
            throw ProtocolError(Code::invalid_request,
                                fmt::format("a batch holds 1 to {} messages", most_calls));
        reply->is_batch = true;
        for (json::value& part : message.get_array()) handle(std::move(part), reply);
    } catch (const ProtocolError& error) {
        refuse(*reply, nullptr, error);
    }
}

void Dispatcher::refuse(Reply& reply, const json::value& id, const ProtocolError& error) const {
    reply.failure = error.code;
    reply.add(protocol_.failure(id, error));
}

void Dispatcher::handle(json::value message, const std::shared_ptr<Reply>& reply) {
    const json::value id = id_of(message);
    const Caller& caller = reply->caller;
    try {
        std::optional<Request> request = read_request(std::move(message));
        if (!request) return;
        if (id.is_null()) {
            const bool cancels = request->method == "notifications/cancelled";
            if (Call* call = cancels ? find_call(caller.scope, request->params["requestId"]) : nullptr)
                call->cancel();
            return;
        }
        if (caller.check) caller.check(*request);
        if (find_call(caller.scope, id) != nullptr)
            throw ProtocolError(Code::invalid_request, "that id is still in use");
        if (std::optional<json::object> result = protocol_.answer(*request))
            return reply->add(protocol_.success(*request, std::move(*result)));
        start(std::move(*request), reply);
    } catch (const ProtocolError& error) {
        refuse(*reply, id, error);
    } catch (const std::exception& error) {
        refuse(*reply, id, {Code::internal_error, error.what()});
    }
}

Dispatcher::Call* Dispatcher::find_call(const std::string& scope, const json::value& id) {
    const auto found = std::ranges::find_if(calls_, [&](const Call& call) {
        return call.reply && call.reply->caller.scope == scope && call.request.id == id;
    });
    return found == calls_.end() ? nullptr : &*found;
}

const Tool& Dispatcher::find_tool(const json::value& name) const {
    if (!name.is_string()) throw ProtocolError(Code::invalid_params, "tools/call needs the string name");
    for (const Tool& tool : tools_) {
        if (tool.description.at("name") == name) return tool;
    }
    throw ProtocolError(Code::invalid_params, fmt::format("there is no tool {}", quoted(name.get_string())));
}

void Dispatcher::start(Request request, const std::shared_ptr<Reply>& reply) {
    const Tool& tool = find_tool(request.params["name"]);
    json::value& arguments = request.params["arguments"];
    if (arguments.is_null()) arguments.emplace_object();
    if (!arguments.is_object()) throw ProtocolError(Code::invalid_params, "arguments must be an object");
    if (calls_.size() >= most_calls) fail("{} calls are running; wait for one, or cancel it", most_calls);
    const size_t bytes = bytes_in(request.params);
    size_t total = bytes;
    for (const Call& running : calls_) total += running.bytes;
    if (total > most_bytes_in_calls)
        fail("the calls that are running hold over {} MiB with this one; wait for one, or cancel it",
             most_bytes_in_calls >> 20);

    Call& call = calls_.emplace_back(std::move(request), bytes, sandboxes_);
    call.result = std::async(std::launch::async, [&tool, &call] {
        const auto announce = [](const Fd* done) { eventfd_write(done->get(), 1); };
        const std::unique_ptr<const Fd, decltype(announce)> at_the_end(&call.done);
        return tool.call(call.use);
    });
    call.reply = reply;
}

void Dispatcher::finish(Call& call) {
    const std::shared_ptr<Reply> reply = std::move(call.reply);
    try {
        json::object result = call.result.get();
        if (reply) reply->add(protocol_.success(call.request, std::move(result)));
    } catch (const std::exception& error) {
        if (reply) refuse(*reply, call.request.id, {Code::internal_error, error.what()});
    }
}

void Dispatcher::tell_progress(Call& call) {
    const auto seconds = (++call.progress_sent * progress_interval).count();
    if (!call.reply) return;
    const json::value* token = call.request.meta("progressToken");
    if (token == nullptr || !(token->is_string() || token->is_number())) return call.reply->caller.notify("");
    json::object params{{"progressToken", *token}, {"progress", seconds}};
    if (const std::string line = call.use.progress(); !line.empty()) params["message"] = line;
    call.reply->caller.notify(json::serialize(
        json::object{{"jsonrpc", "2.0"}, {"method", "notifications/progress"}, {"params", params}}));
}

}  // namespace agentbox::mcp
