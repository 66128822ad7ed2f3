#include "mcp/tools.hpp"

#include <poll.h>

#include <mutex>

#include "gate/shared/base64.hpp"
#include "service/named/inside_files.hpp"
#include "service/named/live_files.hpp"
#include "sys/text.hpp"
#include "workspace/patch.hpp"
#include "workspace/records.hpp"

namespace agentbox::mcp {
namespace {

// These go to a model, twice, and escaping can make a byte seven.
constexpr size_t most_of_a_stream = size_t{64} << 10;
constexpr size_t most_of_a_file = size_t{256} << 10;
constexpr size_t most_listed = 1000;

/// For what becomes an argument of a program.
std::string argument(const ToolCall& call, std::string_view name, size_t longest) {
    std::string text = call.text(name);
    if (text.empty()) fail("{} is empty", name);
    if (text.find('\0') != std::string::npos) fail("{} holds a NUL character", name);
    if (text.size() > longest) fail("{} is longer than {} bytes; put long text in a file", name, longest);
    return text;
}

uint64_t count(const ToolCall& call, std::string_view name, uint64_t otherwise) {
    constexpr double farthest = 0x1p62;
    const std::optional<double> given = call.number(name);
    if (given && *given < 0) fail("{} must not be negative", name);
    return given ? static_cast<uint64_t>(std::min(*given, farthest)) : otherwise;
}

/// A build names what it does at the start, and what went wrong at the end.
std::string excerpt(std::string_view stream) {
    constexpr size_t half = most_of_a_stream / 2;
    if (stream.size() <= most_of_a_stream) return valid_utf8(stream);
    return fmt::format("{}\n[agentbox: {} bytes left out]\n{}", valid_utf8(stream.substr(0, half)),
                       stream.size() - most_of_a_stream, valid_utf8(stream.substr(stream.size() - half)));
}

json::array denials_of(const Result& result) {
    constexpr size_t most_denials = 50;
    json::array denials;
    for (const Denial& denial : result.denials.entries) {
        if (denials.size() == most_denials) break;
        denials.push_back(json::object{{"kind", denial.kind},
                                       {"target", valid_utf8(denial.target)},
                                       {"count", denial.count},
                                       {"hint", valid_utf8(denial.hint)}});
    }
    return denials;
}

/// `bytes` without a character that was cut at its end.
std::string_view to_whole_characters(std::string_view bytes) {
    for (size_t cut = 0; cut < std::min<size_t>(4, bytes.size()); ++cut) {
        const std::string_view shorter = bytes.substr(0, bytes.size() - cut);
        if (valid_utf8(shorter) == shorter) return shorter;
    }
    return bytes;
}

ToolResult failed_file_call(Result done, const std::string& path, std::string_view flag) {
    const bool is_reported =
        any_of(done.denials.entries, [](const Denial& denial) { return denial.kind == "file"; });
    if (done.exit_code == exit_file_denied && !is_reported) {
        constexpr std::string_view alias = "/workspace/";
        const std::string on_host = path.substr(path.starts_with(alias) ? alias.size() : 0);
        done.denials.add({"file", path, 1, fmt::format("{} {}", flag, on_host)});
    }
    return {{{"error", valid_utf8(failure_of_inside_command(done))}, {"denials", denials_of(done)}}, true};
}

/// A file of holes costs the sandbox nothing, and a diff of it would cost us minutes.
class SmallFiles final : public ContentSource {
public:
    explicit SmallFiles(ContentSource& all) : all_(all) {}

    std::optional<Content> content_of(const std::string& path, const Node& node) override {
        constexpr uint64_t largest = uint64_t{8} << 20;
        return node.size > largest ? std::nullopt : all_.content_of(path, node);
    }

private:
    ContentSource& all_;
};

}  // namespace

ToolResult run_command(const ToolCall& call) {
    constexpr size_t longest_argument = (size_t{128} << 10) - 1;  // the kernel's
    const std::string line = argument(call, "command", longest_argument);
    Errand errand{{"sh", "-c", line}, call.text("stdin")};
    // Or the shell would take the line for an option.
    if (line.starts_with('-') || line.starts_with('+')) errand.command = {"sh", "-c", "--", line};
    if (const std::optional<double> seconds = call.number("timeout")) {
        constexpr double longest = 1e8;
        if (*seconds <= 0) fail("timeout must be more than 0 seconds");
        errand.timeout =
            std::chrono::ceil<Duration>(std::chrono::duration<double>(std::min(*seconds, longest)));
    }
    const Result done = call.sandbox.run(errand, call.cancelled);
    const size_t longer = std::max(done.captured_stdout.size(), done.captured_stderr.size());
    json::object fields{{"exit_code", done.exit_code},
                        {"reason", name_of(done.reason)},
                        {"stdout", excerpt(done.captured_stdout)},
                        {"stderr", excerpt(done.captured_stderr)},
                        {"truncated", done.truncated || longer > most_of_a_stream},
                        {"wall_ms", static_cast<int64_t>(done.usage.wall_ms)},
                        {"denials", denials_of(done)}};
    if (done.error) fields["error"] = valid_utf8(*done.error);
    return {std::move(fields), done.exit_code != 0};
}

ToolResult read_sandbox_file(const ToolCall& call) {
    const std::string path = argument(call, "path", PATH_MAX);
    const uint64_t offset = count(call, "offset", 0);
    const uint64_t length = std::min<uint64_t>(count(call, "length", most_of_a_file), most_of_a_file);
    // One byte more tells whether there is more, also of a file whose size says nothing.
    const Result done = call.sandbox.run(
        {reading_command(call.sandbox.own_program(), path, offset, length + 1)}, call.cancelled);
    if (done.exit_code != 0) return failed_file_call(done, path, "--ro");

    const std::string_view output = done.captured_stdout;
    const size_t line_end = output.find('\n');
    const std::optional<uint64_t> size = parse_unsigned(output.substr(0, line_end));
    if (!size || line_end == std::string_view::npos) fail("the sandbox's answer makes no sense");
    std::string_view bytes = output.substr(line_end + 1);
    const bool has_more = bytes.size() > length;
    if (has_more) bytes = to_whole_characters(bytes.substr(0, length));
    const bool is_text = valid_utf8(bytes) == bytes;
    json::object fields{{"content", is_text ? std::string(bytes) : gate::to_base64(bytes)},
                        {"encoding", is_text ? "utf-8" : "base64"},
                        {"size_bytes", *size},
                        {"truncated", has_more}};
    if (has_more) fields["next_offset"] = offset + bytes.size();
    return {std::move(fields)};
}

ToolResult write_sandbox_file(const ToolCall& call) {
    const std::string path = argument(call, "path", PATH_MAX);
    std::optional<std::string> bytes = call.text("content");
    if (call.text("encoding") == "base64") {
        std::erase_if(*bytes, [](char letter) { return letter == '\n' || letter == '\r'; });
        bytes = gate::from_base64(*bytes);
    }
    if (!bytes) fail("content is not base64");
    const uint64_t size = bytes->size();
    const Result done = call.sandbox.run(
        {writing_command(call.sandbox.own_program(), path, size), std::move(*bytes)}, call.cancelled);
    if (done.exit_code != 0) return failed_file_call(done, path, "--rw");
    ToolResult result;
    result.fields["size_bytes"] = size;
    return result;
}

ToolResult list_changes(const ToolCall& call) {
    const Changes changes = decode_changes(
        ask(call.sandbox.open_files(), {.kind = LiveRequest::Kind::list, .is_for_agent = true}).manifest);
    json::array list;
    size_t room = most_of_a_file;
    for (const auto& [path, change] : changes) {
        if (list.size() == most_listed || path.size() > room) break;
        room -= path.size();
        json::array findings;
        for (const Concern concern : change.concerns) findings.emplace_back(name_of(concern));
        list.push_back(
            json::object{{"path", valid_utf8(path)},
                         {"change", verb_of(change)},
                         {"type", name_of((change.after.exists() ? change.after : change.before).kind)},
                         {"held", change.held},
                         {"findings", std::move(findings)}});
    }
    const size_t omitted = changes.size() - list.size();
    return {{{"changes", std::move(list)}, {"omitted", omitted}}};
}

ToolResult diff_changes(const ToolCall& call) {
    // Each holds a snapshot on the host's disk, and works outside the sandbox's limits.
    static std::mutex one_at_a_time;
    const std::scoped_lock turn(one_at_a_time);
    if (pollfd cancelled{call.cancelled, POLLIN, 0}; poll(&cancelled, 1, 0) > 0) fail("it was cancelled");
    KeptRun run =
        take_snapshot(call.sandbox.open_files(), {.kind = LiveRequest::Kind::diff, .is_for_agent = true});
    SmallFiles contents(run);
    std::vector<std::string> paths;
    if (const json::value* given = call.arguments.if_contains("paths");
        given != nullptr && given->is_array()) {
        for (const json::value& path : given->get_array())
            paths.emplace_back(std::string_view(path.as_string()));
    }
    struct Full {};
    std::string patch;
    PatchGaps gaps;
    try {
        gaps = write_patch(
            run.changes(), run.relative_paths(paths), contents, PatchStyle::plain,
            [&](std::string_view piece) {
                if ((patch += piece).size() > most_of_a_file) throw Full();
            },
            run.summary().id_length);
    } catch (const Full&) {
        gaps = {};  // all that follows is missing anyway
    }
    for (const auto& [path, concern] : gaps.held) gaps.not_stored.push_back(path);
    json::array left_out;
    for (const auto* kind : {&gaps.not_stored, &gaps.inexpressible, &gaps.in_git_folder}) {
        constexpr size_t most_named = 100;
        for (const std::string& path : *kind) {
            if (left_out.size() < most_named) left_out.emplace_back(valid_utf8(path));
        }
    }
    return {{{"diff", valid_utf8(patch.substr(0, most_of_a_file))},
             {"truncated", patch.size() > most_of_a_file},
             {"left_out", std::move(left_out)}}};
}

}  // namespace agentbox::mcp
