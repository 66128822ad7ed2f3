// The tools that show the workspace's changes.

#include "mcp/tools/tools.hpp"
#include "service/control/client.hpp"
#include "service/named/live_files.hpp"
#include "sys/text.hpp"
#include "workspace/patch.hpp"
#include "workspace/records.hpp"

namespace agentbox::mcp {
namespace {

constexpr size_t most_listed = 1000;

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

ToolResult list_changes(ToolCall& call) {
    const Changes changes = decode_changes(ask(service::open_files(call.sandbox().name()),
                                               {.kind = LiveRequest::Kind::list, .is_for_agent = true})
                                               .manifest);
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

ToolResult diff_changes(ToolCall& call) {
    // Each holds a snapshot on the host's disk, and works outside the sandbox's limits.
    static std::mutex one_at_a_time;
    const std::scoped_lock turn(one_at_a_time);
    if (call.is_cancelled()) fail("it was cancelled");
    KeptRun run = take_snapshot(service::open_files(call.sandbox().name()),
                                {.kind = LiveRequest::Kind::diff, .is_for_agent = true});
    SmallFiles contents(run);
    std::vector<std::string> paths;
    if (const json::value* given = call.find("paths"); given != nullptr && given->is_array()) {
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
