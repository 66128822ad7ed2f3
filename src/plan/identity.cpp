// Who the command is, where its HOME is, and what its environment holds.

#include "core/base/error.hpp"
#include "plan/build_variables.hpp"
#include "plan/draft.hpp"
#include "plan/lasting_home.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr uid_t id_in_place_of_root = 1000;

// By name and not as LC_*, since ssh forwards that prefix and people carry tokens in it.
constexpr std::string_view kept_variables[] = {
    "PATH", "TERM", "TZ", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "LC_COLLATE", "LC_MESSAGES", "LC_NUMERIC",
    "LC_MONETARY", "LC_TIME", "LC_NAME", "LC_ADDRESS", "LC_TELEPHONE", "LC_MEASUREMENT", "LC_IDENTIFICATION",
    "LC_PAPER",
    // Without these, a commit would carry another identity than it does outside.
    "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL", "EMAIL"};

Path host_scratch_folder(const Draft& draft) {
    const std::string chosen = draft.host.variable("TMPDIR");
    const Resolved parent = resolve(draft.files, chosen.starts_with('/') ? chosen : "/tmp");
    if (!parent.is_folder()) fail("there is no folder {} for temporary files; set TMPDIR", parent.path);
    return parent.path / ("agentbox-" + draft.plan.id);
}

/// Last, so that agentbox shadows nothing and slows no other search.
std::string with_own_programs(const std::string& path, const Plan& plan) {
    const Path folder = plan.host_scratch.value_or(Path(inside::own)) / "bin";
    return path.empty() ? folder.str() : fmt::format("{}:{}", path, folder);
}

}  // namespace

void plan_identity(Draft& draft) {
    const Owner caller = draft.host.caller;
    Plan& plan = draft.plan;
    plan.identity = {caller, caller};
    if (plan.abilities.has_namespaces) {
        draft.home_inside = Path(inside::home);
        if (caller.uid == 0) plan.identity.inside.uid = id_in_place_of_root;
        if (caller.gid == 0) plan.identity.inside.gid = id_in_place_of_root;
        if (draft.host.sandbox_user) plan.identity = {plan.identity.inside, *draft.host.sandbox_user, true};
    } else {
        plan.host_scratch = host_scratch_folder(draft);
        const std::string& name = draft.policy.filesystem.home;
        draft.home_inside =
            name.empty() ? *plan.host_scratch / "home" : lasting_home(draft.policy, draft.host);
    }
    const bool keeps_name = plan.identity.inside.uid == caller.uid && !draft.host.user_name.empty();
    draft.user_inside = keeps_name ? draft.host.user_name : "agent";
    if (plan.identity.outside.uid == 0) {
        plan.degraded.emplace_back(
            "root: no idmapped mounts here, so the command has host uid 0, without capabilities, and can "
            "read any of root's files that are visible in the sandbox");
    }
}

void plan_environment(Draft& draft, const PlanAdditions& additions) {
    const Host& host = draft.host;
    Plan& plan = draft.plan;
    std::map<std::string, std::string> variables = additions.environment;
    variables["PATH"] = "/usr/local/bin:/usr/bin:/bin";
    variables["HOME"] = draft.home_inside.str();
    variables["USER"] = variables["LOGNAME"] = draft.user_inside;
    variables["PWD"] = plan.start_folder.str();
    // With a new HOME, npm would look for its own update at every run, and earn a denial.
    if (plan.abilities.has_namespaces) variables["npm_config_update_notifier"] = "false";
    if (plan.host_scratch) {
        variables["TMPDIR"] = (*plan.host_scratch / "tmp").str();
        variables["GIT_CONFIG_SYSTEM"] = (*plan.host_scratch / "gitconfig").str();
    }
    pass_build_variables(draft);
    variables.insert(draft.tool_environment.begin(), draft.tool_environment.end());
    if (draft.root) variables.erase("PATH");
    variables.insert(draft.image_environment.begin(), draft.image_environment.end());  // ours stay
    for (const auto& [name, value] : host.environment) {
        const bool is_kept = contains(kept_variables, name) && !draft.image_environment.contains(name);
        if (is_kept || contains(draft.policy.environment.pass, name)) variables[name] = value;
    }
    for (const auto& [name, value] : draft.policy.environment.set) variables[name] = value;
    for (const auto& [name, value] : additions.forced_environment) variables[name] = value;
    variables["PATH"] = with_own_programs(variables["PATH"], plan);
    variables["AGENTBOX_ID"] = plan.id;
    for (const auto& [name, value] : variables) plan.environment.push_back(fmt::format("{}={}", name, value));
}

}  // namespace agentbox
