#include "cli/commands.hpp"

namespace agentbox {

std::span<const Command> commands() {
    static constexpr Command table[] = {
        {"run", "run one command in a fresh sandbox", run_main},
        {"changes", "review and apply what a command wrote", changes_main},
        {"why", "say whether a path or URL is allowed, and by which rule", why_main},
        {"profile", "list, show, check and learn profiles", profile_main},
        {"audit", "list, show and verify the audit log", audit_main},
        {"doctor", "check what this host can enforce, and how to fix what is missing", doctor_main},
        {"start", "start a named sandbox, which runs many commands", start_main},
        {"exec", "run a command in a named sandbox", exec_main},
        {"sh", "run bash in this project's sandbox, in the place of an agent's shell", sh_main},
        {"cp", "copy files into or out of a named sandbox", cp_main},
        {"ps", "list named sandboxes", ps_main},
        {"stop", "end a named sandbox", stop_main},
        {"net", "list and change the network rules of a running sandbox", net_main},
        {"pool", "build sandboxes in advance for 'run --pool'", pool_main},
        {"mcp", "serve one sandbox to an MCP client", mcp_main},
        {"image", "import, pull, list and remove container images", image_main},
        {"kernel", "prepare the guest kernel for microvm isolation", kernel_main},
        {"completion", "print completions for bash, zsh or fish", completion_main},
    };
    return table;
}

}  // namespace agentbox
