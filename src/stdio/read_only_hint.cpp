#include "stdio/read_only_hint.hpp"

#include <cstring>

#include "policy/flag_text.hpp"
#include "sys/text.hpp"

namespace agentbox {

bool mentions_read_only(std::string_view errors) {
    constexpr std::string_view phrases[] = {"ead-only file system", "EROFS"};
    return any_of(phrases, [&](std::string_view phrase) {
        return memmem(errors.data(), errors.size(), phrase.data(), phrase.size()) != nullptr;
    });
}

std::string read_only_hint(const Plan& plan) {
    const WorkspacePlan& workspace = plan.workspace;
    const std::string grant =
        fmt::format("--rw PATH{}", plan.abilities.has_guest ? "" : " (--trace finds the path)");
    if (workspace.mode == WorkspaceMode::read_only)
        return fmt::format("the workspace is read-only; add --workspace-mode cow, or for another folder {}",
                           grant);
    if (workspace.repository && workspace.repository->top != workspace.host_path &&
        workspace.repository->top.contains(workspace.host_path)) {
        return fmt::format("the rest of the repository is read-only; add {}, or for another folder {}",
                           FlagUse{"--workspace", workspace.repository->top.str()}.str(), grant);
    }
    return fmt::format("what lies outside the workspace is read-only, and so are protected files; add {}",
                       grant);
}

}  // namespace agentbox
