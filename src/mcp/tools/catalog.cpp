// The tools as a client sees them. No argument names a policy key, and no tool applies changes.

#include "mcp/tools/tools.hpp"

namespace agentbox::mcp {
namespace {

constexpr std::string_view run_command_json = R"({
  "name": "run_command", "title": "Run a command",
  "description": "Runs a line with sh -c in the sandbox, starting in the workspace. Files and background processes last from one call to the next; for a folder and variables that last, use shell. Of long output, the start and the end are kept. If something was refused, denials says what.",
  "inputSchema": {"required": ["command"], "properties": {
    "command": {"type": "string", "description": "A shell line"},
    "timeout": {"type": "number", "description": "Seconds. The sandbox's own limit is the default and the most, except in the background"},
    "stdin": {"type": "string", "description": "The command's input. Default: none"},
    "background": {"type": "boolean", "description": "Return at once with a job for read_output and stop_command"}}},
  "annotations": {"readOnlyHint": false, "destructiveHint": true, "idempotentHint": false, "openWorldHint": true}
})";

constexpr std::string_view shell_json = R"({
  "name": "shell", "title": "Use the shell",
  "description": "Runs a line in the sandbox's bash, whose folder, variables, functions and aliases last from one call to the next. A background line starts with them, and does not change them. It has no input and no terminal. Of long output, the start and the end are kept. If something was refused, denials says what.",
  "inputSchema": {"required": ["command"], "properties": {
    "command": {"type": "string", "description": "A bash line, or several"},
    "timeout": {"type": "number", "description": "Seconds. The sandbox's own limit is the default and the most, except in the background"},
    "background": {"type": "boolean", "description": "Return at once with a job for read_output and stop_command"}}},
  "annotations": {"readOnlyHint": false, "destructiveHint": true, "idempotentHint": false, "openWorldHint": true}
})";

constexpr std::string_view read_output_json = R"({
  "name": "read_output", "title": "Read a background command's output",
  "description": "Gives what a background command has written since it was last read, and its exit code once it has ended.",
  "inputSchema": {"required": ["job"], "properties": {
    "job": {"type": "integer"},
    "wait": {"type": "number", "description": "First wait up to this many seconds for its end. Default: 0, or 30 with until"},
    "until": {"type": "string", "description": "Stop waiting once the unread output holds this text"}}},
  "annotations": {"readOnlyHint": true, "openWorldHint": false}
})";

constexpr std::string_view stop_command_json = R"({
  "name": "stop_command", "title": "End a background command",
  "description": "Kills a background command and all that it started, and gives the rest of its output.",
  "inputSchema": {"required": ["job"], "properties": {"job": {"type": "integer"}}},
  "annotations": {"readOnlyHint": false, "destructiveHint": true, "idempotentHint": true, "openWorldHint": false}
})";

/// For the four above.
constexpr std::string_view command_output_json = R"({"properties": {
  "exit_code": {"type": "integer", "description": "124: timeout. 137: killed. 126: not allowed"},
  "reason": {"type": "string", "description": "exited, signaled, or the limit that ended it"},
  "stdout": {"type": "string"}, "stderr": {"type": "string"}, "truncated": {"type": "boolean"},
  "wall_ms": {"type": "number"}, "job": {"type": "integer"}, "running": {"type": "boolean"}
}})";

constexpr std::string_view read_file_json = R"({
  "name": "read_file", "title": "Read a file",
  "description": "Reads a file as a command in the sandbox sees it, up to 256 KiB a call. What is not UTF-8 comes as base64; to look at a picture, use read_image.",
  "inputSchema": {"required": ["path"], "properties": {
    "path": {"type": "string", "description": "Absolute, or from the workspace, or from ~"},
    "offset": {"type": "integer", "description": "Bytes to skip"},
    "length": {"type": "integer", "description": "The most bytes to read"}}},
  "outputSchema": {"properties": {
    "content": {"type": "string"}, "encoding": {"type": "string", "enum": ["utf-8", "base64"]},
    "size_bytes": {"type": "integer"}, "truncated": {"type": "boolean"},
    "next_offset": {"type": "integer", "description": "Where to go on, if truncated"}}},
  "annotations": {"readOnlyHint": true, "openWorldHint": false}
})";

constexpr std::string_view write_file_json = R"({
  "name": "write_file", "title": "Write a file",
  "description": "Creates or replaces a file in the sandbox, and makes any missing folders. A replaced file keeps its mode.",
  "inputSchema": {"required": ["path", "content"], "properties": {
    "path": {"type": "string", "description": "Absolute, or from the workspace, or from ~"},
    "content": {"type": "string"},
    "encoding": {"type": "string", "enum": ["utf-8", "base64"], "description": "Of content. Default: utf-8"}}},
  "outputSchema": {"properties": {"size_bytes": {"type": "integer"}}},
  "annotations": {"readOnlyHint": false, "destructiveHint": true, "idempotentHint": true, "openWorldHint": false}
})";

constexpr std::string_view edit_file_json = R"({
  "name": "edit_file", "title": "Edit a file",
  "description": "Replaces a piece of a file's text. old_text must match exactly, blanks included, and only once unless replace_all is set. A file with CRLF line ends keeps them.",
  "inputSchema": {"required": ["path", "old_text", "new_text"], "properties": {
    "path": {"type": "string", "description": "Absolute, or from the workspace, or from ~"},
    "old_text": {"type": "string"}, "new_text": {"type": "string"}, "replace_all": {"type": "boolean"}}},
  "outputSchema": {"properties": {
    "replacements": {"type": "integer"}, "line": {"type": "integer", "description": "Of the first replacement"}}},
  "annotations": {"readOnlyHint": false, "destructiveHint": true, "idempotentHint": false, "openWorldHint": false}
})";

constexpr std::string_view read_image_json = R"({
  "name": "read_image", "title": "Look at an image",
  "description": "Shows a PNG, JPEG, GIF or WebP file of up to 5 MiB.",
  "inputSchema": {"required": ["path"], "properties": {
    "path": {"type": "string", "description": "Absolute, or from the workspace, or from ~"}}},
  "outputSchema": {"properties": {"mime_type": {"type": "string"}, "size_bytes": {"type": "integer"}}},
  "annotations": {"readOnlyHint": true, "openWorldHint": false}
})";

constexpr std::string_view list_changes_json = R"({
  "name": "list_changes", "title": "List the changes",
  "description": "Lists the paths in which the sandbox's workspace differs from the user's, up to 1000. A held change is applied only if the user names it.",
  "inputSchema": {"properties": {}},
  "outputSchema": {"properties": {
    "changes": {"type": "array", "items": {"type": "object", "required": ["path", "change", "type", "held", "findings"], "properties": {
      "path": {"type": "string"}, "change": {"type": "string", "enum": ["added", "modified", "deleted"]},
      "type": {"type": "string"}, "held": {"type": "boolean"},
      "findings": {"type": "array", "items": {"type": "string"}}}}},
    "omitted": {"type": "integer"}}},
  "annotations": {"readOnlyHint": true, "openWorldHint": false}
})";

constexpr std::string_view diff_changes_json = R"({
  "name": "diff_changes", "title": "Show the changes",
  "description": "Shows the workspace's changes as a git patch, up to 256 KiB. Held files and those in .git appear only when named.",
  "inputSchema": {"properties": {
    "paths": {"type": "array", "items": {"type": "string"}, "description": "Files or folders, as list_changes names them. Default: all"}}},
  "outputSchema": {"properties": {
    "diff": {"type": "string"}, "truncated": {"type": "boolean"},
    "left_out": {"type": "array", "items": {"type": "string"}, "description": "Changed paths that the patch lacks"}}},
  "annotations": {"readOnlyHint": true, "openWorldHint": false}
})";

constexpr std::string_view create_sandbox_json = R"({
  "name": "create_sandbox", "title": "Create a sandbox",
  "description": "Starts a sandbox for this conversation alone, with its own processes, shell and temporary files. Give its id to the other tools as sandbox. It ends at close_sandbox, with the server, or at the limits that the result names.",
  "inputSchema": {"properties": {}},
  "outputSchema": {"properties": {
    "sandbox": {"type": "string"}, "name": {"type": "string", "description": "By which the user knows it"},
    "idle_limit": {"type": "string"}, "lifetime": {"type": "string"},
    "changes": {"type": "string", "description": "What becomes of writes to the workspace"}}},
  "annotations": {"readOnlyHint": false, "destructiveHint": false, "idempotentHint": false, "openWorldHint": false}
})";

constexpr std::string_view close_sandbox_json = R"({
  "name": "close_sandbox", "title": "Close a sandbox",
  "description": "Ends a sandbox from create_sandbox, with all of its processes.",
  "inputSchema": {"required": ["sandbox"], "properties": {"sandbox": {"type": "string"}}},
  "outputSchema": {"properties": {"changes": {"type": "string"}}},
  "annotations": {"readOnlyHint": false, "destructiveHint": true, "idempotentHint": false, "openWorldHint": false}
})";

/// Every result has these, and one for a call that could not be made has nothing else.
constexpr std::string_view common_output_json = R"({
  "error": {"type": "string"},
  "notices": {"type": "array", "items": {"type": "string"}, "description": "What the sandbox itself has to say"},
  "denials": {"type": "array", "items": {"type": "object", "required": ["kind", "target", "count", "hint"], "properties": {
    "kind": {"type": "string"}, "target": {"type": "string"}, "count": {"type": "integer"},
    "hint": {"type": "string", "description": "The option with which the user could allow it"}}}}
})";

Tool make_tool(std::string_view text, ToolResult (*run)(ToolCall&)) {
    json::object description = json::parse(text).as_object();
    description.emplace("outputSchema", json::parse(command_output_json));
    json::object& input = description.at("inputSchema").as_object();
    json::object& output = description.at("outputSchema").as_object();
    input["type"] = "object";
    input["additionalProperties"] = false;
    output["type"] = "object";
    output["required"].emplace_array().emplace_back("denials");
    const json::object common = json::parse(common_output_json).as_object();
    output.at("properties").as_object().insert(common.begin(), common.end());
    return {std::move(description), run};
}

void add_sandbox_argument(Tool& tool, bool is_required) {
    json::object& input = tool.description.at("inputSchema").as_object();
    input.at("properties").as_object()["sandbox"] = {{"type", "string"},
                                                     {"description", "An id from create_sandbox"}};
    if (is_required)
        input.emplace("required", json::array()).first->value().as_array().emplace_back("sandbox");
}

}  // namespace

std::vector<Tool> make_tools(bool has_main_sandbox) {
    std::vector<Tool> tools{
        make_tool(run_command_json, run_command),     make_tool(shell_json, run_in_shell),
        make_tool(read_output_json, read_output),     make_tool(stop_command_json, stop_command),
        make_tool(read_file_json, read_sandbox_file), make_tool(write_file_json, write_sandbox_file),
        make_tool(edit_file_json, edit_sandbox_file), make_tool(read_image_json, read_image),
        make_tool(list_changes_json, list_changes),   make_tool(diff_changes_json, diff_changes)};
    for (Tool& tool : tools) add_sandbox_argument(tool, !has_main_sandbox);
    tools.push_back(make_tool(create_sandbox_json, create_sandbox));
    tools.push_back(make_tool(close_sandbox_json, close_sandbox));
    return tools;
}

}  // namespace agentbox::mcp
