#pragma once

#include <list>

#include "mcp/tools/tools.hpp"

namespace agentbox::mcp {

constexpr size_t longest_message = size_t{16} << 20;

/// Where one message came from.
struct Caller {
    std::string scope;  ///< within which its ids mean something
    /// While a tool runs. An empty text only says that it still does.
    std::function<void(const std::string& text)> notify;
    /// Once, and last. An empty text says that there is no response.
    std::function<void(const std::string& text, std::optional<Code> failure)> respond;
    /// Optional. Sees each request first, and throws a ProtocolError to refuse it.
    std::function<void(const Request&)> check;
};

/// Answers messages, whatever carries them. Each tool blocks on a thread of its own.
class Dispatcher {
public:
    Dispatcher(Sandboxes& sandboxes, const std::string& version);
    ~Dispatcher();

    void hear(std::string_view text, Caller caller);
    void watch(Poller& poller);
    void cancel_all(const std::optional<std::string>& scope = std::nullopt);

    bool owes_answers() const;
    bool is_idle() const;
    Protocol& protocol() { return protocol_; }

private:
    struct Reply;
    struct Call;

    void handle(json::value message, const std::shared_ptr<Reply>& reply);
    void refuse(Reply& reply, const json::value& id, const ProtocolError& error) const;
    Call* find_call(const std::string& scope, const json::value& id);
    const Tool& find_tool(const json::value& name) const;
    void start(Request request, const std::shared_ptr<Reply>& reply);
    void finish(Call& call);
    static void tell_progress(Call& call);

    Sandboxes& sandboxes_;
    const std::vector<Tool> tools_;
    Protocol protocol_;
    std::list<Call> calls_;
};

}  // namespace agentbox::mcp
