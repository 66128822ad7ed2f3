#include "cli/sh.hpp"

#include <sys/auxv.h>

#include <climits>

#include "cli/commands.hpp"
#include "cli/result_output.hpp"
#include "host/profile_store.hpp"
#include "plan/resolve.hpp"
#include "policy/flag_text.hpp"
#include "service/shell/agent_hooks.hpp"
#include "service/shell/project.hpp"
#include "service/shell/shell_sandbox.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

constexpr std::string_view usage = R"(
Usage: agentbox sh [OPTIONS] [--] [SHELL-ARGUMENT...]

Runs bash in this project's sandbox, which starts on first use and keeps its state between commands. Writes reach
the project: profiles are laid over 'medium'. 'agentbox-sh' is the same with no options; AGENTBOX_PROFILE names
its profiles.)";

constexpr std::string_view bash_options[] = {
    "--debugger",  "--dump-po-strings", "--dump-strings", "--init-file", "--login",
    "--noediting", "--noprofile",       "--norc",         "--posix",     "--pretty-print",
    "--rcfile",    "--restricted",      "--verbose",      "--version"};
/// These apply to one command, and so do not call for another sandbox.
constexpr std::string_view keys_of_one_command[] = {"limits.timeout", "limits.output", "workspace.chdir"};

Syntax syntax() {
    return {.usage = usage, .flags = result_flags(), .takes_policy = true, .ends_at_operand = true};
}

/// Puts "--" before the first of bash's options. Both take -e and -p, but only ours have a value.
std::vector<std::string> with_end_of_options(Arguments arguments) {
    const std::vector<KnownFlag> known = known_flags(syntax());
    std::vector<std::string> words(arguments.begin(), arguments.end());
    for (auto word = words.begin(); word != words.end() && *word != "--"; ++word) {
        if (word->size() < 2 || !word->starts_with('-')) break;
        if (word->ends_with('\0')) break;  // syntax_of is asking
        const KnownFlag* flag = find_flag(known, *word);
        const bool takes_next = flag != nullptr && !flag->placeholder.empty();
        const bool has_next = word + 1 != words.end();
        const bool is_ours =
            word->starts_with("--")
                ? !contains(bash_options, *word)
                : flag != nullptr && (!takes_next || (has_next && !word[1].starts_with('-')));
        if (!is_ours) {
            words.insert(word, "--");
            break;
        }
        if (takes_next && has_next) ++word;
    }
    return words;
}

/// A folder in which `bash` is our link must reach neither the sandbox nor the programs that fetch secrets.
void take_link_off_path() {
    const char* path = getenv("PATH");
    if (path == nullptr) return;
    std::vector<std::string_view> folders = split(path, ':');
    const auto has_link = [](std::string_view folder) {
        struct stat bash {};
        struct stat self {};
        return stat(fmt::format("{}/bash", folder).c_str(), &bash) == 0 &&
               stat("/proc/self/exe", &self) == 0 && bash.st_dev == self.st_dev && bash.st_ino == self.st_ino;
    };
    if (std::erase_if(folders, has_link) > 0)
        setenv("PATH", fmt::to_string(fmt::join(folders, ":")).c_str(), 1);
}

std::string written_workspace(const ParsedArguments& parsed) {
    std::string written;
    for (const PlacedSetting& placed : parsed.settings) {
        const auto* text = std::get_if<std::string>(&placed.setting.value);
        if (placed.setting.key == "workspace.path" && text != nullptr) written = *text;
    }
    return written;
}

/// Relative names start at the top of the project, since a command has a say in the current folder.
Policy policy_for(const ParsedArguments& parsed, const Path& top, Host& host) {
    check(chdir(top.c_str()), "enter the project", top.str());
    if (read_link(AT_FDCWD, "/proc/self/cwd") != top.str())
        fail("the project {} has been moved; start the program that works there again", top);
    host.current_folder = top;

    std::vector<std::string> profiles{"medium"};
    const std::string named = host.variable("AGENTBOX_PROFILE");
    for (const std::string_view profile : split(named, ',')) profiles.emplace_back(trim(profile));
    profiles.insert(profiles.end(), parsed.profiles.begin(), parsed.profiles.end());
    std::vector<PlacedSetting> settings;
    for (const auto& [setting, origin] : parsed.settings) {
        if (!contains(keys_of_one_command, setting.key))
            settings.push_back({setting, {origin.place, top.str()}});
    }
    Policy policy = build_policy(DiskProfiles(host), profiles, settings);
    const std::string in_profile = written_workspace(parsed).empty() ? policy.workspace.path : "";
    policy.workspace.path = resolve(*host.files, host.expand(in_profile, top).str()).path.str();
    policy.service.is_for_shell = true;

    const WorkspaceMode mode = policy.workspace.mode;
    if (mode != WorkspaceMode::read_write && mode != WorkspaceMode::read_only) {
        fail(
            "{} makes the workspace {}, so the host would not see what commands write; add --workspace-mode "
            "rw, or "
            "set workspace.mode = \"rw\" in a later profile",
            origin_of(policy, "workspace.mode"), name_of(mode));
    }
    return policy;
}

/// The name by which we were started, and which the agent will start again on the host.
Path own_name(const Host& host) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return host.current_folder.value_or(Path()) / reinterpret_cast<const char*>(getauxval(AT_EXECFN));
}

/// A command that could replace our link would have the next one run on the host.
void protect_link(const Path& link, Policy& policy, const Host& host) {
    const Path top(policy.workspace.path);
    std::vector<Path> writable{top};
    for (const Grant& grant : policy.filesystem.write)
        writable.push_back(resolve(*host.files, host.expand(grant.path, top).str()).path);
    const auto is_writable = [&](const Path& path) {
        return any_of(writable, [&](const Path& folder) { return folder.contains(path); });
    };
    const Resolved way = resolve(*host.files, link.str());
    if (is_writable(way.path) || any_of(way.links, is_writable)) policy.files.push_back(link.str());
}

/// A model would try a flag on its own command, so it is told whose business that is.
void tell_model(std::string_view line, const std::string& sandbox) {
    const size_t flag_at = line.rfind(" --");
    if (flag_at == std::string_view::npos) return notice(line);
    const std::optional<FlagUse> flag = FlagUse::parse(line.substr(flag_at + 1));
    if (flag && flag->name == "--allow-net") {
        return notice(fmt::format("{} (ask the user, who can run on the host: agentbox net allow {}{})", line,
                                  sandbox, flag->str().substr(flag->name.size())));
    }
    notice(fmt::format("{} (a setting of the sandbox, which only the user can change)", line));
}

/// Carries the folder in which a command ended to the agent that awaits it.
class LastFolder {
public:
    explicit LastFolder(Path file) : file_(std::move(file)) { set_nonblocking(pipe_.read.get()); }

    int channel() const { return pipe_.write.get(); }

    void pass_on(const Path& project, const Path& start, const Host& host) const {
        std::string printed(PATH_MAX, '\0');
        const ssize_t count = read(pipe_.read.get(), printed.data(), printed.size());
        if (count <= 0) return;
        printed.resize(count);
        const std::optional<Path> folder = service::check_last_folder(printed, project, host);
        if (!folder)
            notice(
                fmt::format("a cd out of the project lasts for one command; the next starts in {}", start));
        service::write_folder_file(file_, folder.value_or(start));
    }

private:
    Path file_;
    Pipe pipe_ = make_pipe();
};

void run_shell(const ParsedArguments& parsed, bool is_link, ResultOutput& output) {
    take_link_off_path();
    Host host = probe_host();
    const bool is_hook = is_link || service::is_claude_prefix(host);
    const std::string written = written_workspace(parsed);
    parsed.throw_if_wrong();
    const service::Project project = service::choose_project(host, written, is_hook);
    service::Call call{.streams = {.capture = parsed.has("--json")}, .explains_files = true};
    if (parsed.has("--result")) call.result_file = output.open_file(host, project.top.str());
    const std::optional<Path> here = host.current_folder;
    const Path link = own_name(host);
    Policy policy = policy_for(parsed, project.top, host);
    protect_link(link, policy, host);
    const Path top(policy.workspace.path);

    service::ShellCommand command = service::adapt_to_agent(parsed.operands, host);
    const bool is_inside = here && top.contains(*here);
    if (!is_inside && (is_hook || (project.is_tied && !policy.origins.contains("workspace.path")))) {
        if (command.folder_file) service::write_folder_file(*command.folder_file, top);
        fail("nothing was run, since {} is outside this session's project; start commands in {}{}",
             here ? here->str() : "a folder that was removed", top,
             is_hook ? "" : ", or name another with --workspace");
    }
    const Path start = is_inside ? *here : top;
    if (policy.workspace.chdir.empty())
        call.settings.push_back({{"workspace.chdir", start.str()}, {"--chdir"}});
    for (const PlacedSetting& placed : parsed.settings) {
        if (contains(keys_of_one_command, placed.setting.key)) call.settings.push_back(placed);
    }

    const service::ShellSandbox sandbox(policy, host);
    call.command = {"bash"};
    call.command.insert(call.command.end(), command.arguments.begin(), command.arguments.end());
    std::erase_if(command.variables,
                  [&](const auto& entry) { return policy.environment.set.contains(entry.first); });
    call.variables = std::move(command.variables);
    if (is_hook) call.on_notice = [&](std::string_view line) { tell_model(line, sandbox.name()); };
    std::optional<LastFolder> last_folder;
    if (command.folder_file) call.back_channel = last_folder.emplace(*command.folder_file).channel();
    sandbox.run(std::move(call), output.result(), project.is_tied);
    if (last_folder) last_folder->pass_on(top, start, host);
}

int run_and_report(const ParsedArguments& parsed, bool is_link) {
    if (service::asks_for_hosts_path(parsed.operands)) {
        print(probe_host().variable("PATH") + '\n');
        return 0;
    }
    ResultOutput output(parsed);
    try {
        run_shell(parsed, is_link, output);
    } catch (const std::exception& error) {
        output.refuse(error);
    }
    return output.finish();
}

}  // namespace

int sh_main(Arguments arguments) {
    const ParsedArguments parsed = parse_arguments(syntax(), with_end_of_options(arguments));
    return parsed.help_shown ? 0 : run_and_report(parsed, false);
}

bool is_shell_link(std::string_view program) {
    const std::string_view name = program.substr(program.rfind('/') + 1);
    return name == "agentbox-sh" || name == "bash";
}

int shell_link_main(Arguments words) {
    return run_and_report({.operands = {words.begin() + 1, words.end()}}, true);
}

}  // namespace agentbox
