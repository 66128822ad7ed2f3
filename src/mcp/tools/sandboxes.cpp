// The tools that give a conversation a sandbox of its own.

#include "mcp/tools/tools.hpp"

namespace agentbox::mcp {
namespace {

std::string_view describe_changes(const ServedSandbox& sandbox) {
    const WorkspaceMode mode = sandbox.policy().workspace.mode;
    if (mode == WorkspaceMode::read_write) return "made to the user's own files";
    if (mode == WorkspaceMode::read_only) return "refused";
    return sandbox.fate_of_changes() == OnExit::keep ? "kept for the user to review" : "discarded";
}

}  // namespace

ToolResult create_sandbox(ToolCall& call) {
    const std::string id = call.sandboxes().create();
    const std::shared_ptr<ServedSandbox> sandbox = call.sandboxes().find(id);
    if (call.is_cancelled()) call.sandboxes().close(id);  // nobody will learn its id
    const ServicePolicy& service = sandbox->policy().service;
    return {{{"sandbox", id},
             {"name", sandbox->name()},
             {"idle_limit", service.idle ? to_text(*service.idle) : "none"},
             {"lifetime", service.lifetime ? to_text(*service.lifetime) : "none"},
             {"changes", describe_changes(*sandbox)}}};
}

ToolResult close_sandbox(ToolCall& call) {
    ToolResult result;
    result.fields["changes"] = describe_changes(call.sandbox());
    call.sandboxes().close(call.text("sandbox"));
    return result;
}

}  // namespace agentbox::mcp
