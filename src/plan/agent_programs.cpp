// An agent's program, wherever its installer put it.

#include "plan/agent.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr std::string_view reason = "agent.programs";

/// A package finds its dependencies in any node_modules above it, so the outermost one is the installation.
Path installation_of(const Draft& draft, const Path& program) {
    for (const std::string& written : draft.policy.agent.installations) {
        Path folder = resolve(draft.files, draft.expand(written).str()).path;
        if (folder.contains(program)) return folder;
    }
    Path top = program;
    for (Path up = program.parent(); !up.is_root(); up = up.parent()) {
        if (up.name() == "node_modules") top = up;
    }
    return top;
}

/// Returns whether the program is in that folder of the PATH.
bool show_program(Draft& draft, const Path& known_as) {
    const Resolved program = resolve(draft.files, known_as.str());
    if (program.info.kind != FileKind::file || (program.info.mode & S_IXUSR) == 0) return false;
    // Of the project's own files, the workspace's mode decides what shows.
    const Path project = draft.project.value_or(draft.plan.workspace.host_path);
    if (project.contains(program.path) && !draft.sensitive.covers_a_home(project)) return true;
    const Resolved installation = resolve(draft.files, installation_of(draft, program.path).str());
    if (!is_fit_for_agent(draft, program) || !is_fit_for_agent(draft, installation)) return true;
    show_for_agent(draft, installation, reason);
    draft.link(known_as, program.path);
    for (const Path& link : program.links) {
        const Path next = link.parent() / draft.files.link_target(link);
        draft.link(link, resolve(draft.files, next.str()).path);
    }
    return true;
}

}  // namespace

void show_agent_programs(Draft& draft) {
    if (draft.root) return;  // an image brings its own
    const std::string path = draft.host.variable("PATH");
    for (const std::string& name : draft.policy.agent.programs) {
        for (const std::string_view folder : split(path, ':')) {
            if (folder.starts_with('/') && show_program(draft, Path(folder) / name)) break;
        }
    }
}

}  // namespace agentbox
