#include "supervisor/interactive.hpp"

#include "policy/layers.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr std::string_view shells[] = {"sh", "ash", "bash", "dash", "fish", "ksh", "mksh", "zsh"};
constexpr std::string_view options_with_value[] = {"-o", "+o",       "-O",          "+O",
                                                   "-C", "--rcfile", "--init-file", "--init-command"};

std::string shell_of(const protocol::Spawn& spawn) {
    return std::string(Path(spawn.arguments.front()).name());
}

bool is_chosen(const Policy& policy, const std::string& key) {
    const auto origin = policy.origins.find(key);
    return origin != policy.origins.end() && !any_of(builtin_profiles(), [&](const BuiltinProfile& profile) {
               return origin->second.starts_with(fmt::format("{}:", profile.name));
           });
}

std::optional<std::string> variable(const protocol::Spawn& spawn, std::string_view name) {
    for (const std::string& entry : spawn.environment) {
        if (entry.starts_with(fmt::format("{}=", name))) return entry.substr(name.size() + 1);
    }
    return std::nullopt;
}

}  // namespace

bool is_interactive_shell(const protocol::Spawn& spawn) {
    using protocol::Stream;
    if (spawn.streams[STDIN_FILENO] != Stream::terminal || spawn.streams[STDERR_FILENO] != Stream::terminal ||
        !contains(shells, shell_of(spawn)))
        return false;
    for (size_t i = 1; i < spawn.arguments.size(); ++i) {
        const std::string& word = spawn.arguments[i];
        const bool is_script = !word.starts_with('-') && !word.starts_with('+');
        const bool gives_command =
            word.starts_with("--") ? word.starts_with("--command") : word.find('c') != std::string::npos;
        if (is_script || gives_command) return false;
        if (contains(options_with_value, word)) ++i;
    }
    return true;
}

Limits limits_for_shell(Limits limits, const Policy& policy) {
    if (!is_chosen(policy, "limits.timeout")) limits.timeout.reset();
    if (!is_chosen(policy, "limits.output")) limits.output.reset();
    return limits;
}

void mark_prompt(protocol::Spawn& spawn, const Plan& plan) {
    if (variable(spawn, "PS1")) return;
    const auto suggest = [&](std::string_view name, std::string_view value) {
        if (!variable(spawn, name)) spawn.environment.push_back(fmt::format("{}={}", name, value));
    };
    const std::string shell = shell_of(spawn);
    if (shell == "fish") {
        spawn.arguments.insert(
            spawn.arguments.begin() + 1,
            "--init-command=function fish_prompt; echo -n '(agentbox)' (prompt_pwd)'> '; end");
    } else if (shell == "zsh") {
        suggest("PS1", "(agentbox) %~ %# ");
        // In a new HOME that it can write to, zsh starts with a questionnaire.
        const Path home(variable(spawn, "HOME").value_or(""));
        if (any_of(plan.mounts, [&](const Mount& mount) {
                return mount.kind == MountKind::scratch && mount.target == home;
            }))
            suggest("ZDOTDIR", "/nonexistent");
    } else {
        suggest("PS1", "(agentbox) $PWD $ ");
        // For bash, whose start-up files set a prompt of their own in an image or a kept HOME.
        suggest("PROMPT_COMMAND", R"sh(PS1="(agentbox) ${PS1#"(agentbox) "}")sh");
    }
}

void keep_shells_changes(const Supervisor& supervisor, const Policy& policy) {
    const WorkspaceMode mode = supervisor.plan().workspace.mode;
    if ((mode != WorkspaceMode::cow && mode != WorkspaceMode::copy) || is_chosen(policy, "workspace.on_exit"))
        return;
    ChangesPolicy wanted = policy.changes;
    wanted.on_exit = OnExit::keep;
    try {
        supervisor.services().changes().revise(wanted);
    } catch (const Error& error) {
        notice(fmt::format("this shell's edits will be discarded: {}", error.what()));
    }
}

}  // namespace agentbox
