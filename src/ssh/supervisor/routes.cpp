#include "ssh/supervisor/routes.hpp"

#include "core/base/error.hpp"
#include "ssh/supervisor/host_tools.hpp"
#include "sys/text.hpp"

namespace agentbox::ssh {
namespace {

/// What git would run. People name a key there, as in `ssh -i ~/.ssh/work`.
std::string ssh_command(const HostTools& tools) {
    std::string command = tools.host().variable("GIT_SSH_COMMAND");
    if (command.empty()) command = tools.own_git_value("core.sshCommand");
    tools.require_own_command(command);
    return command.empty() ? "ssh" : command;
}

void read_settings(SshGrant& grant, const std::string& command, const HostTools& tools) {
    std::string line = command + " -G";
    if (!grant.user.empty()) line += " -l " + grant.user;
    if (grant.port) line += fmt::format(" -p {}", *grant.port);
    line += ' ' + grant.host;
    const std::string output = tools.run(line).value_or("");
    for (const std::string_view setting : split(output, '\n')) {
        if (const size_t blank = setting.find(' '); blank != std::string_view::npos)
            grant.settings.emplace(setting.substr(0, blank), setting.substr(blank + 1));
    }
    if (!grant.settings.contains("hostname") || !grant.settings.contains("port"))
        fail("--ssh {}: cannot read your ssh settings; install OpenSSH, or see why `{}` fails", grant.text,
             line);
}

/// A jump host takes a login of its own, which only the caller can grant.
void require_jump_hosts(const SshGrant& grant, const std::vector<SshGrant>& grants) {
    const std::string jumps = setting_of(grant, "proxyjump");
    for (std::string_view jump : split(jumps, ',')) {
        jump.remove_prefix(jump.rfind('@') + 1);
        const auto is_it = [&](const SshGrant& other) {
            const std::string port = setting_of(other, "port");
            return (jump == other.host && !other.port) || jump == fmt::format("{}:{}", other.host, port) ||
                   jump == fmt::format("[{}]", other.host) ||
                   jump == fmt::format("[{}]:{}", other.host, port);
        };
        if (!any_of(grants, is_it))
            fail("--ssh {0}: your ssh settings reach it through {1}; add --ssh {1}", grant.text, jump);
    }
}

NetworkRule route_to(const SshGrant& grant) {
    const std::string name = setting_of(grant, "hostname");
    const std::optional<HostName> host = HostName::parse(name);
    if (!host)
        fail("--ssh {}: its HostName '{}' is no host's name; mend your ssh settings", grant.text, name);
    NetworkRule rule =
        NetworkRule::parse(fmt::format("{}:{}", host->in_url(), setting_of(grant, "port")), grant.origin);
    rule.may_be_private = true;  // as a company's own git server is
    return rule;
}

}  // namespace

std::string setting_of(const SshGrant& grant, const std::string& keyword) {
    const auto found = grant.settings.lower_bound(keyword);
    return found != grant.settings.end() && found->first == keyword ? found->second : "";
}

void add_routes(Policy& policy, const Host& host) {
    std::vector<SshGrant>& grants = policy.ssh.hosts;
    if (grants.empty() || !grants.front().settings.empty()) return;
    if (policy.network.mode == NetworkMode::none)
        fail("--ssh has no effect with --net none; remove it, or use --net allowlist");
    const HostTools tools(policy, host);
    tools.require_own_file(host.home / ".ssh/config");  // its `Match exec` lines are run
    const std::string command = ssh_command(tools);
    for (SshGrant& grant : grants) read_settings(grant, command, tools);
    for (const SshGrant& grant : grants) {
        if (grant.settings.contains("proxycommand")) {
            fail(
                "--ssh {}: your ssh settings reach it by a ProxyCommand, which would have to run outside; "
                "use ProxyJump, or an alias that connects directly",
                grant.text);
        }
        require_jump_hosts(grant, grants);
        if (!grant.settings.contains("proxyjump")) policy.network.allow.push_back(route_to(grant));
    }
}

}  // namespace agentbox::ssh
