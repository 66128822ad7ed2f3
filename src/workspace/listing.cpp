#include "workspace/listing.hpp"

#include <boost/json.hpp>
#include <ctime>

#include "sys/json_text.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

namespace json = boost::json;

constexpr int schema = 1;

std::string formatted(FileTime time, const char* format, tm* (*split_up)(const time_t*, tm*)) {
    const time_t seconds = std::chrono::system_clock::to_time_t(time);
    tm parts{};
    std::array<char, 32> text{};
    strftime(text.data(), text.size(), format, split_up(&seconds, &parts));
    return text.data();
}

std::string in_utc(FileTime time) {
    return formatted(time, "%Y-%m-%dT%H:%M:%SZ", gmtime_r);
}

json::object summary_as_json(const RunSummary& run) {
    return {{"id", valid_utf8(run.id)},
            {"workspace", valid_utf8(run.workspace.str())},
            {"command", valid_utf8(run.command)},
            {"kept", in_utc(run.kept)},
            {"expires", run.expires ? json::value(in_utc(*run.expires)) : json::value()},
            {"change_count", run.change_count},
            {"held_count", run.held_count},
            {"size_bytes", run.content_size},
            {"apply_unfinished", run.is_half_applied}};
}

json::value node_as_json(const Node& node) {
    if (!node.exists()) return nullptr;
    json::object object{{"type", name_of(node.kind)}};
    if (!node.is_symlink()) object["mode"] = fmt::format("{:04o}", node.mode);
    if (node.is_file()) object["size_bytes"] = node.size;
    if (node.is_symlink()) object["target"] = valid_utf8(node.target);
    return object;
}

std::vector<std::string> remarks_on(const Change& change) {
    const auto& [before, after] = std::tie(change.before, change.after);
    std::vector<std::string> remarks;
    if (before.exists() && after.exists() && before.kind != after.kind) {
        remarks.push_back(fmt::format("{} to {}", name_of(before.kind), name_of(after.kind)));
    } else if (before.exists() && after.exists() && before.mode != after.mode) {
        remarks.push_back(fmt::format("mode {:04o} to {:04o}", before.mode, after.mode));
    }
    if (after.is_symlink()) remarks.push_back("links to " + after.target);
    if (change.mask_source) remarks.push_back("stands for the masked " + *change.mask_source);
    if (change.host_changed) remarks.emplace_back("changed on the host during the run");
    for (const Concern concern : change.concerns) remarks.emplace_back(name_of(concern));
    return remarks;
}

std::string line_of(const json::object& object) {
    return json_text(object) + '\n';
}

}  // namespace

std::string runs_as_text(const std::vector<RunSummary>& runs) {
    constexpr std::string_view row = "{:<10}  {:<16}  {:>7}  {:>4}  {}  {}\n";
    constexpr size_t longest_command = 60;
    if (runs.empty()) return {};
    size_t width = std::string_view("WORKSPACE").size();
    for (const RunSummary& run : runs) width = std::max(width, run.workspace.str().size());
    const auto padded = [&](std::string_view text) { return fmt::format("{:<{}}", printable(text), width); };
    std::string text = fmt::format(row, "ID", "KEPT", "CHANGES", "HELD", padded("WORKSPACE"), "COMMAND");
    for (const RunSummary& run : runs) {
        text += fmt::format(row, printable(run.id), formatted(run.kept, "%Y-%m-%d %H:%M", localtime_r),
                            run.change_count, run.held_count, padded(run.workspace.str()),
                            printable(run.command.substr(0, longest_command)));
        if (run.is_half_applied)
            text +=
                fmt::format("{:<10}  its apply is unfinished; finish it with `agentbox changes apply {}`\n",
                            "", printable(run.id));
    }
    return text;
}

std::string runs_as_json(const std::vector<RunSummary>& runs) {
    json::array list;
    for (const RunSummary& run : runs) list.push_back(summary_as_json(run));
    return line_of({{"schema", schema}, {"runs", std::move(list)}});
}

std::string changes_as_text(const Changes& changes) {
    std::string text;
    for (const auto& [path, change] : changes) {
        const bool is_folder = (change.after.exists() ? change.after : change.before).is_folder();
        const std::vector<std::string> remarks = remarks_on(change);
        // The hold has a column of its own, where no file name can fake it or push it out of sight.
        std::string line = fmt::format("{:<8}  {:<4}  {}{}", verb_of(change), change.held ? "held" : "", path,
                                       is_folder ? "/" : "");
        if (!remarks.empty()) line += fmt::format("  ({})", fmt::join(remarks, ", "));
        text += printable(line) + '\n';
    }
    return text;
}

std::string changes_as_json(const RunSummary& run, const Changes& changes) {
    json::array list;
    for (const auto& [path, change] : changes) {
        json::array findings;
        for (const Concern concern : change.concerns) findings.emplace_back(name_of(concern));
        list.push_back(json::object{{"path", valid_utf8(path)},
                                    {"change", verb_of(change)},
                                    {"before", node_as_json(change.before)},
                                    {"after", node_as_json(change.after)},
                                    {"held", change.held},
                                    {"host_changed", change.host_changed},
                                    {"findings", std::move(findings)}});
    }
    json::object object = summary_as_json(run);
    object["schema"] = schema;
    object["changes"] = std::move(list);
    return line_of(object);
}

std::string outcome_as_json(const ApplyOutcome& outcome, const std::string& id) {
    json::array applied;
    json::array held;
    json::array conflicts;
    if (outcome.conflicts.empty()) {
        for (const auto& [path, change] : outcome.selection.chosen) applied.emplace_back(valid_utf8(path));
    }
    for (const auto& [path, concern] : outcome.selection.held)
        held.push_back(json::object{{"path", valid_utf8(path)}, {"reason", name_of(concern)}});
    for (const Conflict& conflict : outcome.conflicts)
        conflicts.push_back(json::object{{"path", valid_utf8(conflict.path)}, {"reason", conflict.reason}});
    const auto texts = [](const std::vector<std::string>& all) {
        json::array list;
        for (const std::string& text : all) list.emplace_back(valid_utf8(text));
        return list;
    };
    return line_of({{"schema", schema},
                    {"id", valid_utf8(id)},
                    {"applied", std::move(applied)},
                    {"merged", texts(outcome.merged)},
                    {"passed_over", texts(outcome.passed_over)},
                    {"held", std::move(held)},
                    {"history", texts(outcome.history)},
                    {"conflicts", std::move(conflicts)}});
}

}  // namespace agentbox
