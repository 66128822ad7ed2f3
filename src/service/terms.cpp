#include "service/terms.hpp"

#include <span>

#include "supervisor/interactive.hpp"
#include "sys/text.hpp"

namespace agentbox::service {
namespace {

constexpr std::string_view keys_of_a_run[] = {"limits.timeout",   "limits.output",   "workspace.chdir",
                                              "environment.pass", "environment.set", "workspace.on_exit",
                                              "workspace.export"};
constexpr auto keys_of_a_command = std::span(keys_of_a_run).first(5);
constexpr auto keys_of_an_end = std::span(keys_of_a_run).last(2);

void apply_settings(Policy& policy, const std::vector<PlacedSetting>& settings,
                    std::span<const std::string_view> open_keys, Kind kind) {
    for (const auto& [setting, origin] : settings) {
        const auto& show = find_option(setting.key).binding.show;
        const bool is_open = contains(open_keys, setting.key);
        const Value before = is_open ? Value() : show(policy);
        apply_setting(policy, setting, origin);
        if (is_open || show(policy) == before) continue;
        const bool is_pool = kind == Kind::pool;
        fail("{} conflicts with the {}'s {}; drop it, or give it to 'agentbox {}start'", origin.place,
             is_pool ? "pool" : "sandbox", setting.key, is_pool ? "pool " : "");
    }
}

void require_same_profile(const std::vector<std::string>& profiles, const Policy& policy) {
    for (const std::string& profile : profiles) {
        if (profile != policy.name)
            fail("--profile {} conflicts with {}, which is in force; drop it", profile, policy.name);
    }
}

template <typename Unit, typename Measure>
void require_within(const Limit<Unit>& wanted, const Limit<Unit>& most, Measure measure,
                    std::string_view flag) {
    if (!most || (wanted && measure(*wanted) <= measure(*most))) return;
    fail("{} conflicts with the pool's limit of {}; lower it, or give it to 'agentbox pool start'", flag,
         to_text(*most));
}

std::map<std::string, std::string> variables_of(const std::vector<std::string>& environment) {
    std::map<std::string, std::string> variables;
    for (const std::string& entry : environment) {
        const size_t equals = entry.find('=');
        variables.emplace(entry.substr(0, equals), entry.substr(equals + 1));
    }
    return variables;
}

/// As for `run`: from the top of the workspace, or from HOME.
Path folder_for(const std::string& chosen, const Plan& plan, const std::string& home) {
    if (chosen.empty()) return plan.start_folder;
    if (chosen == "~" || chosen.starts_with("~/")) return Path(home + chosen.substr(1));
    return plan.workspace.inside_path / chosen;
}

}  // namespace

Terms terms_of_exec(const control::Exec& request, const std::string& id, const Policy& policy,
                    const Plan& plan, const Provisions& provisions) {
    require_same_profile(request.profiles, policy);
    if (const auto& file = request.result_file;
        file && any_of(plan.writable, [&](const Path& top) { return top.contains(*file); })) {
        fail("--result: the sandbox could forge {}; name a file that it cannot write, or use --json", *file);
    }
    Policy wanted = policy;
    wanted.environment = {};  // the plan has these already
    wanted.workspace.chdir.clear();
    if (!policy.environment.set.contains("TERM")) wanted.environment.pass.emplace_back("TERM");
    apply_settings(wanted, request.settings, keys_of_a_command, Kind::sandbox);

    std::map<std::string, std::string> variables = variables_of(plan.environment);
    Terms terms{wanted.limits, {}, folder_for(wanted.workspace.chdir, plan, variables["HOME"])};
    if (is_interactive_shell(request.spawn)) terms.limits = limits_for_shell(terms.limits, wanted);
    std::map<std::string, std::string> given = wanted.environment.set;
    for (const std::string& name : wanted.environment.pass) {
        if (const auto found = request.callers_variables.find(name); found != request.callers_variables.end())
            given.insert(*found);
    }
    variables["PWD"] = terms.folder.str();
    for (const auto& [name, value] : given) variables[name] = value;
    for (const auto& [name, value] : provisions.forced_environment) variables[name] = value;
    variables["AGENTBOX_ID"] = id;
    for (const auto& [name, value] : variables)
        terms.environment.push_back(fmt::format("{}={}", name, value));
    return terms;
}

ChangesPolicy changes_at_stop(const control::Stop& request, const Policy& policy) {
    Policy wanted = policy;
    apply_settings(wanted, request.settings, keys_of_an_end, Kind::sandbox);
    return wanted.changes;
}

void adopt_takers_settings(const control::Exec& request, Policy& policy) {
    require_same_profile(request.profiles, policy);
    if (request.result_file)
        policy.files.push_back(request.result_file->str());  // so that it cannot be forged
    if (request.settings.empty()) return;
    Policy wanted = policy;
    apply_settings(wanted, request.settings, keys_of_a_run, Kind::pool);
    require_within(wanted.limits.timeout, policy.limits.timeout, std::identity(), "--timeout");
    require_within(wanted.limits.output, policy.limits.output, std::mem_fn(&Bytes::count), "--max-output");
    policy.limits = wanted.limits;
    policy.workspace.chdir = wanted.workspace.chdir;
    policy.environment = wanted.environment;
    policy.changes = wanted.changes;
    policy.origins = wanted.origins;
}

void require_no_prompt(const Policy& policy) {
    if (!policy.approval.ask || !policy.approval.command.empty()) return;
    fail(
        "a sandbox in the background has no terminal for --ask; set approval.command to a program that "
        "answers");
}

}  // namespace agentbox::service
