// The tools as a client sees them. No argument names a policy key, and no tool applies changes.

#include <cmath>

#include "mcp/tools.hpp"
#include "sys/text.hpp"

namespace agentbox::mcp {
namespace {

constexpr std::string_view run_command_json = R"({
  "name": "run_command", "title": "Run a command",
  "description": "Runs a line with sh -c in the sandbox, starting in the workspace. Files and background processes last from one call to the next; the current folder and shell variables do not. Of long output, the start and the end are kept. If something was refused, denials says what.",
  "inputSchema": {"required": ["command"], "properties": {
    "command": {"type": "string", "description": "A shell line"},
    "timeout": {"type": "number", "description": "Seconds. The sandbox's own limit is the default and the most"},
    "stdin": {"type": "string", "description": "The command's input. Default: none"}}},
  "outputSchema": {"properties": {
    "exit_code": {"type": "integer", "description": "124: timeout. 137: killed. 126: not allowed"},
    "reason": {"type": "string", "description": "exited, signaled, or the limit that ended it"},
    "stdout": {"type": "string"}, "stderr": {"type": "string"}, "truncated": {"type": "boolean"},
    "wall_ms": {"type": "number"}}},
  "annotations": {"readOnlyHint": false, "destructiveHint": true, "idempotentHint": false, "openWorldHint": true}
})";

constexpr std::string_view read_file_json = R"({
  "name": "read_file", "title": "Read a file",
  "description": "Reads a file as a command in the sandbox sees it, up to 256 KiB a call. What is not UTF-8 comes as base64.",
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

/// Every result has these, and one for a call that could not be made has nothing else.
constexpr std::string_view common_output_json = R"({
  "error": {"type": "string"},
  "denials": {"type": "array", "items": {"type": "object", "required": ["kind", "target", "count", "hint"], "properties": {
    "kind": {"type": "string"}, "target": {"type": "string"}, "count": {"type": "integer"},
    "hint": {"type": "string", "description": "The option with which the user could allow it"}}}}
})";

Tool make_tool(std::string_view text, ToolResult (*run)(const ToolCall&)) {
    json::object description = json::parse(text).as_object();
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

/// As much of JSON Schema as the inputs above use.
bool fits(const json::value& value, const json::object& schema) {
    const json::value& type = schema.at("type");
    if (const json::value* choices = schema.if_contains("enum")) return contains(choices->as_array(), value);
    if (type == "string") return value.is_string();
    if (type == "number") return value.is_number();
    if (type == "integer") return value.is_number() && std::fmod(value.to_number<double>(), 1) == 0;
    return value.is_array() && std::ranges::all_of(value.get_array(), [&](const json::value& item) {
               return fits(item, schema.at("items").as_object());
           });
}

}  // namespace

std::vector<Tool> make_tools() {
    return {make_tool(run_command_json, run_command), make_tool(read_file_json, read_sandbox_file),
            make_tool(write_file_json, write_sandbox_file), make_tool(list_changes_json, list_changes),
            make_tool(diff_changes_json, diff_changes)};
}

void Tool::check(const json::object& arguments) const {
    const json::object& schema = description.at("inputSchema").as_object();
    const json::object& known = schema.at("properties").as_object();
    for (const auto& [name, value] : arguments) {
        if (!known.contains(name)) {
            std::vector<std::string_view> names;
            for (const auto& property : known) names.emplace_back(property.key());
            throw ProtocolError(Code::invalid_params,
                                fmt::format("there is no argument {}; this tool takes [{}]", quoted(name),
                                            fmt::join(names, ", ")));
        }
        // Some models write null for what they leave out.
        if (!value.is_null() && !fits(value, known.at(name).as_object())) {
            throw ProtocolError(Code::invalid_params, fmt::format("the argument {} must fit {}", quoted(name),
                                                                  json::serialize(known.at(name))));
        }
    }
    const json::value* required = schema.if_contains("required");
    for (const json::value& name : required != nullptr ? required->as_array() : json::array()) {
        const json::value* given = arguments.if_contains(name.as_string());
        if (given == nullptr || given->is_null())
            throw ProtocolError(Code::invalid_params,
                                fmt::format("the argument {} is missing", quoted(name.as_string())));
    }
}

json::object Tool::call(const ToolCall& use) const {
    ToolResult result;
    try {
        result = run(use);
    } catch (const Error& error) {
        result.fields["error"] = valid_utf8(error.what());
        result.is_error = true;
    }
    result.fields.emplace("denials", json::array());
    // The same twice, for clients from before structured content.
    json::array content;
    content.push_back(json::object{{"type", "text"}, {"text", json::serialize(result.fields)}});
    return {{"content", std::move(content)},
            {"structuredContent", std::move(result.fields)},
            {"isError", result.is_error}};
}

std::string ToolCall::text(std::string_view name) const {
    const json::value* value = arguments.if_contains(name);
    return value != nullptr && value->is_string() ? std::string(std::string_view(value->get_string())) : "";
}

std::optional<double> ToolCall::number(std::string_view name) const {
    const json::value* value = arguments.if_contains(name);
    if (value == nullptr || !value->is_number()) return std::nullopt;
    return value->to_number<double>();
}

std::string instructions_for(const Policy& policy, OnExit fate) {
    const WorkspaceMode mode = policy.workspace.mode;
    const std::string_view writes =
        mode == WorkspaceMode::read_write  ? "Writes to the workspace change the user's own files."
        : mode == WorkspaceMode::read_only ? "The workspace is read-only."
        : fate == OnExit::apply            ? "Changes to the workspace reach the user when this server ends."
        : fate == OnExit::keep             ? "Changes to the workspace are kept for the user to review."
                                           : "Changes to the workspace are discarded when this server ends.";
    return fmt::format(
        "All tools work in one sandbox, which lasts as long as this server. {} Secret files are masked, "
        "and the network reaches only what the user has allowed. No tool can change these rules: pass a "
        "denial's hint on to the user.",
        writes);
}

}  // namespace agentbox::mcp
