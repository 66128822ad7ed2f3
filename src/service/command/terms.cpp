#include "service/command/terms.hpp"

#include <span>

#include "supervisor/interactive.hpp"
#include "sys/text.hpp"

namespace agentbox::service {
namespace {

constexpr std::string_view keys_of_requests[] = {
    "limits.memory",    "limits.cpu_time", "limits.pids",       "limits.open_files",
    "limits.file_size", "limits.timeout",  "limits.output",     "workspace.chdir",
    "environment.pass", "environment.set", "workspace.on_exit", "workspace.export"};
constexpr auto keys_of_a_command = std::span(keys_of_requests).first(10);
constexpr auto keys_of_a_run = std::span(keys_of_requests).last(7);
constexpr auto keys_of_an_end = std::span(keys_of_requests).last(2);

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

uint64_t amount(uint64_t count) {
    return count;
}
uint64_t amount(Bytes size) {
    return size.count;
}
uint64_t amount(Duration time) {
    return time.count();
}

template <typename Unit>
uint64_t amount(const Limit<Unit>& limit) {
    return limit ? amount(*limit) : UINT64_MAX;
}

template <typename Unit>
void require_within(const Limit<Unit>& wanted, const Limit<Unit>& most, std::string_view flag, Kind kind) {
    if (!most || amount(wanted) <= amount(most)) return;
    const bool is_pool = kind == Kind::pool;
    fail("{} conflicts with the {}'s limit of {}; lower it, or give it to 'agentbox {}start'", flag,
         is_pool ? "pool" : "sandbox", to_text(*most), is_pool ? "pool " : "");
}

/// Those of `wanted` that are below the sandbox's. Empty if there is none.
std::optional<Limits> own_limits_of(const Limits& wanted, const Policy& policy, const Plan& plan) {
    Limits own;
    bool has_any = false;
    const auto lower = [&](auto limit, std::string_view flag) {
        require_within(wanted.*limit, policy.limits.*limit, flag, Kind::sandbox);
        if (amount(wanted.*limit) == amount(policy.limits.*limit)) return;
        own.*limit = wanted.*limit;
        has_any = true;
    };
    lower(&Limits::memory, "--memory");
    lower(&Limits::cpu_time, "--cpu-time");
    lower(&Limits::pids, "--pids");
    lower(&Limits::open_files, "limits.open_files");
    lower(&Limits::file_size, "limits.file_size");
    // It is held by RLIMIT_NPROC, which counts for each user namespace and exempts root.
    if (own.pids && (!plan.abilities.limits_pids_of_one_command || plan.identity.outside.uid == 0))
        fail("this sandbox cannot count one command's processes; give --pids to 'agentbox start'");
    if (policy.strict && (own.memory || own.cpu_time))
        fail("--strict refuses a limit that is polled, as one command's own is; give it to 'agentbox start'");
    return has_any ? std::optional(own) : std::nullopt;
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
                    const Plan& plan, const PlanAdditions& additions) {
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
    Terms terms{wanted.limits,
                {},
                folder_for(wanted.workspace.chdir, plan, variables["HOME"]),
                own_limits_of(wanted.limits, policy, plan)};
    if (is_interactive_shell(request.spawn)) terms.limits = limits_for_shell(terms.limits, wanted);
    std::map<std::string, std::string> given = wanted.environment.set;
    for (const std::string& name : wanted.environment.pass) {
        if (const auto found = request.callers_variables.find(name); found != request.callers_variables.end())
            given.insert(*found);
    }
    given.insert(request.variables.begin(), request.variables.end());
    variables["PWD"] = terms.folder.str();
    for (const auto& [name, value] : given) variables[name] = value;
    for (const auto& [name, value] : additions.forced_environment) variables[name] = value;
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

void adopt_clients_settings(const control::Exec& request, Policy& policy) {
    require_same_profile(request.profiles, policy);
    if (request.result_file)
        policy.files.push_back(request.result_file->str());  // so that it cannot be forged
    if (request.settings.empty()) return;
    Policy wanted = policy;
    apply_settings(wanted, request.settings, keys_of_a_run, Kind::pool);
    require_within(wanted.limits.timeout, policy.limits.timeout, "--timeout", Kind::pool);
    require_within(wanted.limits.output, policy.limits.output, "--max-output", Kind::pool);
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
