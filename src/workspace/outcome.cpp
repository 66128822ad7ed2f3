#include "workspace/outcome.hpp"

#include "sys/text.hpp"

namespace agentbox {

std::string first_of(const std::vector<std::string>& paths) {
    return paths.size() > 1 ? fmt::format("{} and {} more", paths.front(), paths.size() - 1) : paths.front();
}

std::vector<std::string> describe_outcome(const ApplyOutcome& outcome, const std::string& id) {
    if (!outcome.conflicts.empty()) return describe_conflicts(outcome.conflicts);
    std::vector<std::string> lines = describe_holds(outcome.selection.held);
    if (any_of(outcome.selection.held,
               [](const auto& held) { return !is_left_out(held.second) && held.second != Concern::history; }))
        lines.push_back(fmt::format("to release a held file, name it: agentbox changes apply {} PATH", id));
    if (any_of(outcome.selection.held, [](const auto& held) { return held.second == Concern::history; })) {
        lines.insert(lines.end(), outcome.history.begin(), outcome.history.end());
        lines.push_back(
            fmt::format("to accept held history, name its folder: agentbox changes apply {} .git", id));
    }
    if (!outcome.merged.empty())
        lines.push_back(fmt::format("merged with the host's edits: {}", first_of(outcome.merged)));
    if (!outcome.passed_over.empty())
        lines.push_back(fmt::format("left {} as it is, since the host has changed it too",
                                    first_of(outcome.passed_over)));
    if (!outcome.parted.empty())
        lines.push_back(fmt::format("other hard links keep the old content of {}", first_of(outcome.parted)));
    return lines;
}

}  // namespace agentbox
