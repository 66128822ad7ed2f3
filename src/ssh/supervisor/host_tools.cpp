#include "ssh/supervisor/host_tools.hpp"

#include "core/base/error.hpp"
#include "plan/resolve.hpp"
#include "ssh/shared/encoding.hpp"
#include "sys/base64.hpp"
#include "sys/text.hpp"

namespace agentbox::ssh {
namespace {

std::vector<Path> untrusted_folders(const Policy& policy, const Host& host, const Path& workspace) {
    std::vector<Path> folders;
    // Started from the home folder, there is no project, and the files are the caller's own.
    const WorkspaceMode mode = policy.workspace.mode;
    const bool holds_home =
        real_path(workspace).value_or(workspace).contains(real_path(host.home).value_or(host.home));
    if (mode == WorkspaceMode::read_write || (mode != WorkspaceMode::empty && !holds_home))
        folders.push_back(workspace);
    for (const Grant& grant : policy.filesystem.write) folders.push_back(host.expand(grant.path, workspace));
    for (const Path& folder : std::vector(folders)) folders.push_back(real_path(folder).value_or(folder));
    return folders;
}

[[noreturn]] void refuse_file(const Path& file) {
    fail("the project or the sandbox could change {}, which decides how your ssh keys are used; move it",
         file);
}

}  // namespace

HostTools::HostTools(const Policy& policy, const Host& host)
    : host_(host),
      workspace_(host.expand(policy.workspace.path, host.current_folder.value_or(Path()))),
      untrusted_(untrusted_folders(policy, host, workspace_)),
      shell_(host, untrusted_) {}

bool HostTools::is_untrusted(const Path& path) const {
    return any_of(untrusted_, [&](const Path& folder) { return folder.contains(path); });
}

void HostTools::require_own_file(const Path& file) const {
    const Resolved found = resolve(*host_.files, file.str());
    if (is_untrusted(found.path)) refuse_file(found.path);
    for (const Path& link : found.links) {
        if (is_untrusted(link)) refuse_file(link);
    }
}

void HostTools::require_own_command(const std::string& line) const {
    if (const auto file = first_word_within(line, untrusted_, host_)) refuse_file(*file);
}

std::optional<std::string> HostTools::run(const std::string& line) const try {
    return shell_.run("export SSH_ASKPASS_REQUIRE=never\n" + line, "");
} catch (const SystemError&) {
    throw;
} catch (const Error&) {
    return std::nullopt;
}

std::vector<HostTools::GitValue> HostTools::git_values(const std::string& key,
                                                       const std::string& type) const {
    // In the workspace, so that includeIf decides as it would for the caller. `git config` runs nothing.
    const std::string line = fmt::format("git -C {} config --show-scope --show-origin {} --get-all",
                                         shell_word(workspace_.str()), type);
    // Status 1 says that the key is not set.
    const auto output =
        run(fmt::format("command -v git >/dev/null || exit 0\n{} -z {} || [ $? = 1 ]", line, key));
    if (!output)
        fail("cannot read the git settings that choose your ssh keys; see what `{} {}` says", line, key);
    std::string_view rest = *output;
    const auto next = [&] {
        const std::string_view field = rest.substr(0, rest.find('\0'));
        rest.remove_prefix(std::min(rest.size(), field.size() + 1));
        return field;
    };
    std::vector<GitValue> values;
    while (!rest.empty()) {
        const std::string_view scope = next();
        const std::string_view origin = next();
        const bool is_own = scope == "system" || scope == "global" || scope == "command";
        constexpr std::string_view prefix = "file:";
        if (is_own && origin.starts_with(prefix)) require_own_file(workspace_ / origin.substr(prefix.size()));
        values.push_back({std::string(next()), !is_own});
    }
    return values;
}

std::string HostTools::own_git_value(const std::string& key, const std::string& type) const {
    std::string last;
    for (const GitValue& value : git_values(key, type)) {
        if (!value.is_the_projects) last = value.text;
    }
    return last;
}

std::string shell_word(const std::string& text) {
    return fmt::format("'{}'", replaced(text, "'", "'\\''"));
}

std::optional<std::string> key_in_line(std::string_view line) {
    const std::string spaced = replaced(trim(line), "\t", " ");
    const std::vector<std::string_view> words = split(spaced, ' ');
    auto key = words.size() < 2 ? std::nullopt : from_base64(words[1]);
    return key && key->starts_with(as_string(words[0])) ? key : std::nullopt;
}

std::string line_for_key(const std::string& key) {
    return fmt::format("{} {}\n", Reader(key).string(), to_base64(key));
}

}  // namespace agentbox::ssh
