#pragma once

#include "mcp/protocol.hpp"
#include "mcp/sandbox.hpp"

namespace agentbox::mcp {

/// It goes to a model, twice, and escaping can make a byte seven.
constexpr size_t most_of_a_file = size_t{256} << 10;
/// How long a tool waits before it looks whether it has been cancelled.
constexpr auto glance = std::chrono::milliseconds(50);

/// One use of a tool.
class ToolCall {
public:
    /// `cancelled` becomes readable. The arguments outlive it.
    ToolCall(const json::object& arguments, Sandboxes& sandboxes, int cancelled)
        : arguments_(arguments), sandboxes_(sandboxes), cancelled_(cancelled) {}

    const json::object& arguments() const { return arguments_; }
    /// Null also for a null, which some models write for what they leave out.
    const json::value* find(std::string_view name) const;
    // By the time that a tool runs, its arguments have the types of its schema.
    std::string text(std::string_view name) const;
    /// For what becomes an argument of a program.
    std::string word(std::string_view name, size_t longest) const;
    bool flag(std::string_view name) const;
    uint64_t count(std::string_view name, uint64_t otherwise = 0) const;
    std::optional<Duration> seconds(std::string_view name) const;

    Sandboxes& sandboxes() const { return sandboxes_; }
    /// The one that the call names.
    ServedSandbox& sandbox();

    int cancelled() const { return cancelled_; }
    bool is_cancelled() const { return is_readable(cancelled_); }
    /// Throws if the call is cancelled first.
    std::unique_lock<std::timed_mutex> wait_for_turn(std::timed_mutex& turn) const;

    // Only these two are for any thread.
    void set_progress(const std::string& line);
    std::string progress();

    /// At the call's end.
    const News& last_news();

    News news;

private:
    std::optional<double> number(std::string_view name) const;

    const json::object& arguments_;
    Sandboxes& sandboxes_;
    int cancelled_;
    std::shared_ptr<ServedSandbox> sandbox_;
    std::mutex mutex_;
    std::string progress_;
};

struct ToolResult {
    json::object fields;
    bool is_error = false;
    json::object image;  ///< as content, if there is one
};

struct Tool {
    json::object description;  ///< as `tools/list` gives it
    ToolResult (*run)(ToolCall&);

    /// The protocol's result. A bad argument, or what goes wrong in the sandbox, is in it for the model to
    /// read.
    json::object call(ToolCall& use) const;
};

/// Without a main sandbox, each call must name one.
std::vector<Tool> make_tools(bool has_main_sandbox);

// These block, and throw an Error whose text is for the model.
ToolResult run_command(ToolCall& call);
ToolResult run_in_shell(ToolCall& call);
ToolResult read_output(ToolCall& call);
ToolResult stop_command(ToolCall& call);
ToolResult read_sandbox_file(ToolCall& call);
ToolResult write_sandbox_file(ToolCall& call);
ToolResult edit_sandbox_file(ToolCall& call);
ToolResult read_image(ToolCall& call);
ToolResult list_changes(ToolCall& call);
ToolResult diff_changes(ToolCall& call);
ToolResult create_sandbox(ToolCall& call);
ToolResult close_sandbox(ToolCall& call);

}  // namespace agentbox::mcp
