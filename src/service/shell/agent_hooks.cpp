#include "service/shell/agent_hooks.hpp"

#include "plan/resolve.hpp"
#include "service/shell/snapshot.hpp"
#include "sys/text.hpp"

namespace agentbox::service {
namespace {

constexpr size_t npos = std::string_view::npos;

/// By these an agent tells tools who is calling, and that nobody can answer a prompt.
constexpr std::string_view agents_variables[] = {
    "AGENT",    "AI_AGENT", "CLAUDECODE",         "CLAUDE_PROJECT_DIR", "GEMINI_CLI", "GOOSE_TERMINAL",
    "OPENCODE", "GH_PAGER", "GH_PROMPT_DISABLED", "GIT_EDITOR",         "GIT_PAGER",  "GIT_TERMINAL_PROMPT",
    "PAGER"};

/// A path at some place in a shell line.
struct PathWord {
    Path path;
    size_t end;
};

/// Undoes the quoting that agents give a path. Empty unless it is absolute and fits `pattern`.
std::optional<PathWord> read_path(std::string_view line, size_t at, std::string_view pattern) {
    std::string word;
    char quote = 0;
    for (; at < line.size() && (quote != 0 || (line[at] != ' ' && line[at] != '\n')); ++at) {
        if (line[at] == quote) {
            quote = 0;
        } else if (quote == 0 && (line[at] == '\'' || line[at] == '"')) {
            quote = line[at];
        } else {
            if (quote == 0 && line[at] == '\\' && at + 1 < line.size()) ++at;
            word += line[at];
        }
    }
    if (quote != 0 || !word.starts_with('/') || !name_matches(pattern, Path(word).name()))
        return std::nullopt;
    return PathWord{Path(word), at};
}

/// Claude Code's line starts with "source SNAPSHOT". That file stays out of the sandbox's reach.
void inline_snapshot(std::string& line, ShellCommand& command, const Host& host) {
    constexpr std::string_view start = "source ";
    constexpr size_t longest_variable = size_t{100} << 10;  // the kernel takes 128K
    const auto file = line.starts_with(start) ? read_path(line, start.size(), "snapshot-*.sh") : std::nullopt;
    if (!file) return;
    const Path real = resolve(*host.files, file->path.str()).path;
    const bool is_for_bash = name_matches("snapshot-bash-*.sh", real.name());
    const std::string text =
        "unset ${!AGENTBOX_SNAPSHOT_*}\n" +
        shareable_part_of_snapshot(is_for_bash ? host.files->read_large(real).value_or("") : "");
    std::string pieces;
    for (size_t at = 0; at < text.size(); at += longest_variable) {
        const std::string name = fmt::format("AGENTBOX_SNAPSHOT_{}", at / longest_variable);
        command.variables[name] = text.substr(at, longest_variable);
        pieces += '$' + name;
    }
    line.replace(0, file->end, fmt::format("eval \"{}\"", pieces));
}

bool is_temporary_folder(const Path& folder, const Host& host) {
    constexpr const char* variables[] = {"CLAUDE_CODE_TMPDIR", "TMPDIR", "TMP", "TEMP"};
    return folder == Path("/tmp") || any_of(variables, [&](const char* name) {
               const std::string value = host.variable(name);
               return value.starts_with('/') && folder == Path(value);
           });
}

/// Claude Code's line ends with "&& pwd -P >| FILE", and it starts the next one in the folder that it finds
/// there. A project's hook or server can end its own line like that, so no other file may be meant.
void divert_last_folder(std::string& line, ShellCommand& command, const Host& host) {
    constexpr std::string_view ending = " && pwd -P >| ";
    const size_t at = line.rfind(ending);
    const auto file = at == npos ? std::nullopt : read_path(line, at + ending.size(), "claude-*-cwd");
    if (!file || file->end != line.size() || !is_temporary_folder(file->path.parent(), host)) return;
    command.folder_file = file->path;
    line = fmt::format("{{ {}\n}} < /dev/null && pwd -P >&0", line.substr(0, at));
}

/// Gemini CLI has its line list the background jobs in a file. On the host those ids are other processes'.
void drop_job_list(std::string& line) {
    constexpr std::string_view assignment = "_bgpids_file=";
    const size_t at = line.find(assignment);
    if (at == npos || at > line.find('\n')) return;
    const size_t start = at + assignment.size();
    if (const auto file = read_path(line, start, "bgpids.tmp"))
        line.replace(start, file->end - start, "/dev/null");
}

}  // namespace

bool is_claude_prefix(const Host& host) {
    return !host.variable("CLAUDECODE").empty() && !host.variable("CLAUDE_CODE_SHELL_PREFIX").empty();
}

bool asks_for_hosts_path(const std::vector<std::string>& arguments) {
    return arguments == std::vector<std::string>{"-l", "-i", "-c", "echo $PATH"};
}

ShellCommand adapt_to_agent(std::vector<std::string> arguments, const Host& host) {
    ShellCommand command;
    for (const auto& [name, value] : host.environment) {
        if (contains(agents_variables, name)) command.variables[name] = value;
    }
    const bool is_claude = is_claude_prefix(host);
    if (is_claude && arguments.size() == 1) arguments.insert(arguments.begin(), "-c");
    if (arguments.size() == 2 && arguments.front() == "-c") {
        if (is_claude) inline_snapshot(arguments.back(), command, host);
        if (is_claude) divert_last_folder(arguments.back(), command, host);
        drop_job_list(arguments.back());
    }
    command.arguments = std::move(arguments);
    return command;
}

std::optional<Path> check_last_folder(std::string_view printed, const Path& project, const Host& host) {
    if (printed.ends_with('\n')) printed.remove_suffix(1);
    if (!printed.starts_with('/') || printable(printed) != printed) return std::nullopt;
    const Resolved folder = resolve(*host.files, printed);
    if (!folder.is_folder() || folder.path.str() != printed || !project.contains(folder.path))
        return std::nullopt;
    return folder.path;
}

void write_folder_file(const Path& file, const Path& folder) {
    // It is always new, so nothing that a command or another user has put there is followed or overwritten.
    const Fd made = open_at(AT_FDCWD, file.str(), O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
    // The agent trims what it reads, of Unicode's spaces too, and that must not leave another name.
    const bool may_be_trimmed = folder.str().back() <= ' ' || folder.str().back() > '~';
    if (made) try_write_all(made.get(), folder.str() + (may_be_trimmed ? "/.\n" : "\n"));
}

}  // namespace agentbox::service
