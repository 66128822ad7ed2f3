#pragma once

#include "mcp/protocol.hpp"
#include "mcp/sandbox.hpp"

namespace agentbox::mcp {

/// One use of a tool. Its arguments have the names and types of the tool's schema.
struct ToolCall {
    const json::object& arguments;
    const ServedSandbox& sandbox;
    int cancelled;  ///< becomes readable

    std::string text(std::string_view name) const;
    std::optional<double> number(std::string_view name) const;
};

struct ToolResult {
    json::object fields;
    bool is_error = false;
};

struct Tool {
    json::object description;  ///< as `tools/list` gives it
    ToolResult (*run)(const ToolCall&);

    /// Throws a ProtocolError unless they fit the schema.
    void check(const json::object& arguments) const;
    /// The protocol's result. What goes wrong in the sandbox is in it, for the model to read.
    json::object call(const ToolCall& use) const;
};

std::vector<Tool> make_tools();
/// What a model should know of this sandbox.
std::string instructions_for(const Policy& policy, OnExit fate);

// These block, and throw an Error whose text is for the model.
ToolResult run_command(const ToolCall& call);
ToolResult read_sandbox_file(const ToolCall& call);
ToolResult write_sandbox_file(const ToolCall& call);
ToolResult list_changes(const ToolCall& call);
ToolResult diff_changes(const ToolCall& call);

}  // namespace agentbox::mcp
