// The table's rows for isolation, the workspace, the filesystem, the environment and system calls.

#include "policy/bindings.hpp"
#include "policy/grant.hpp"

namespace agentbox {
namespace {

const std::vector<std::string_view>& isolation_names() {
    static const std::vector<std::string_view> names{"process", "namespace", "gvisor", "microvm"};
    return names;
}

const std::vector<std::string_view>& workspace_mode_names() {
    static const std::vector<std::string_view> names{"cow", "copy", "empty", "ro", "rw"};
    return names;
}

void require_text(const std::string& text) {
    if (text.empty()) fail("an entry is empty");
}

void require_variable_name(const std::string& name) {
    if (name.empty() || name.find('=') != std::string::npos) fail("'{}' is not a variable name", name);
}

void require_home_name(const std::string& name) {
    constexpr size_t longest = 64;
    const auto is_odd = [](unsigned char c) {
        return std::isalnum(c) == 0 && c != '-' && c != '_' && c != '.';
    };
    if (name.size() > longest || name.starts_with('.') || any_of(name, is_odd)) {
        fail("'{}' is not a name; use up to {} letters, digits, '-', '_' and '.', with no '.' first", name,
             longest);
    }
}

Setting translate_env(const std::string& argument) {
    const size_t equals = argument.find('=');
    if (equals == std::string::npos) return {"environment.pass", List{argument}};
    return {"environment.set", Record{{argument.substr(0, equals), argument.substr(equals + 1)}}};
}

Binding passed_variables() {
    Binding binding = bind::list(FIELD(environment.pass), require_variable_name);
    binding.assign = [add = binding.assign](Policy& policy, const Value& value, const Origin& origin) {
        add(policy, value, origin);
        for (const std::string& name : std::get<List>(value))
            policy.environment.set.erase(name);  // later wins
    };
    return binding;
}

Binding set_variables() {
    return {ValueType::table,
            [](Policy& policy, const Value& value, const Origin&) {
                for (const auto& [name, content] : std::get<Record>(value)) {
                    require_variable_name(name);
                    policy.environment.set[name] = content;
                }
            },
            [](const Policy& policy) { return Value(policy.environment.set); }};
}

}  // namespace

std::string_view name_of(Isolation isolation) {
    return isolation_names().at(static_cast<size_t>(isolation));
}

std::string_view name_of(WorkspaceMode mode) {
    return workspace_mode_names().at(static_cast<size_t>(mode));
}

std::vector<Option> sandbox_options() {
    const auto no_exec = [](const std::string&) { return Setting{"workspace.exec", false}; };
    return {
        {"isolation",
         {{"--isolation", "KIND"}},
         "process, namespace, gvisor or microvm",
         bind::choice(FIELD(isolation), isolation_names())},
        {"strict",
         {{"--strict"}},
         "refuse to run if this host can enforce a protection only in part",
         bind::boolean(FIELD(strict))},
        {"workspace.path",
         {{"--workspace", "DIR"}},
         "the project folder (default: the current one)",
         bind::text(FIELD(workspace.path))},
        {"workspace.mode",
         {{"--workspace-mode", "MODE"}},
         "cow (copy-on-write), copy, empty, ro or rw",
         bind::choice(FIELD(workspace.mode), workspace_mode_names())},
        {"workspace.chdir",
         {{"--chdir", "DIR"}},
         "start the command in this folder",
         bind::text(FIELD(workspace.chdir))},
        {"workspace.exec",
         {{"--noexec", "", no_exec}},
         "forbid executing the workspace's files and anything that the command writes",
         bind::boolean(FIELD(workspace.exec))},
        {"filesystem.read",
         {{"--ro", "PATH[:DEST]"}},
         "give read-only access to a host path",
         bind::list_of(FIELD(filesystem.read), parse_grant, format_grant)},
        {"filesystem.write",
         {{"--rw", "PATH[:DEST]"}},
         "give read and write access to a host path",
         bind::list_of(FIELD(filesystem.write), parse_grant, format_grant)},
        {"filesystem.hide",
         {{"--hide", "GLOB"}},
         "hide the paths that match; ** matches across folders",
         bind::list(FIELD(filesystem.hide), require_text)},
        {"filesystem.home",
         {{"--home", "NAME"}},
         "use a private HOME that persists between runs",
         bind::text(FIELD(filesystem.home), require_home_name)},
        {"filesystem.allow_sensitive",
         {{"--allow-sensitive"}},
         "permit access to /, the home folder, or key stores such as ~/.ssh",
         bind::boolean(FIELD(filesystem.allow_sensitive))},
        {"filesystem.mask_secrets",
         {},
         "mask secret files such as .env in the workspace",
         bind::boolean(FIELD(filesystem.mask_secrets))},
        {"filesystem.toolchains",
         {},
         "give read-only access to your toolchains and the project's",
         bind::boolean(FIELD(filesystem.toolchains))},
        {"filesystem.caches",
         {},
         "give copy-on-write access to the dependency caches that the project uses",
         bind::boolean(FIELD(filesystem.caches))},
        {"environment.pass",
         {{"-e,--env", "NAME[=VALUE]", translate_env}},
         "pass an environment variable in, or set it",
         passed_variables()},
        {"environment.set", {}, "variables to set", set_variables()},
        {"syscalls.allow",
         {},
         "system calls to add to the allowlist",
         bind::list(FIELD(syscalls.allow), require_text)},
        {"syscalls.deny",
         {},
         "system calls to fail with EPERM",
         bind::list(FIELD(syscalls.deny), require_text)},
        {"security.apparmor_profile",
         {},
         "run the command under this AppArmor profile",
         bind::text(FIELD(security.apparmor_profile))},
        {"security.selinux_label",
         {},
         "run the command with this SELinux label",
         bind::text(FIELD(security.selinux_label))},
    };
}

}  // namespace agentbox
