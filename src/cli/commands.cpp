#include "cli/commands.hpp"

namespace agentbox {

std::span<const Command> commands() {
    static constexpr Command table[] = {
        {"run", "run one command in a fresh sandbox", run_main},
        {"changes", "review and apply what a command wrote", changes_main},
        {"why", "say whether a path or URL is allowed, and by which rule", why_main},
        {"profile", "list, show, check and learn profiles", profile_main},
        {"audit", "list, show and verify the record of runs", audit_main},
        {"doctor", "say what this host can enforce, and how to mend the rest", doctor_main},
        {"start", "keep a named sandbox alive", start_main},
        {"exec", "run a command in a named sandbox", exec_main},
        {"cp", "copy files into or out of a named sandbox", cp_main},
        {"ps", "list named sandboxes", ps_main},
        {"stop", "end a named sandbox", stop_main},
        {"pool", "keep sandboxes warm for 'run --pool'", pool_main},
        {"mcp", "serve one sandbox to an MCP client", mcp_main},
        {"image", "import, pull, list and remove root images", image_main},
        {"kernel", "prepare the guest kernel for microvm isolation", kernel_main},
        {"completion", "print completions for bash, zsh or fish", completion_main},
    };
    return table;
}

}  // namespace agentbox
