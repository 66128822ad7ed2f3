#include "gate/supervisor/configuration.hpp"

#include <set>

#include "approval/approver.hpp"
#include "core/base/error.hpp"
#include "gate/shared/authority.hpp"
#include "gate/shared/socket_address.hpp"
#include "gate/supervisor/host_access.hpp"
#include "gate/supervisor/trust.hpp"
#include "host/host_command.hpp"
#include "plan/sensitive.hpp"
#include "sys/files.hpp"
#include "sys/sha256.hpp"
#include "sys/text.hpp"

namespace agentbox::gate {
namespace {

constexpr const char* proxy_address = "127.0.0.1";
constexpr const char* resolver_address = "127.0.0.53";

void announce_proxy(const EnvironmentPolicy& environment, PlanAdditions& additions) {
    // Forced, so that -e HTTPS_PROXY cannot bring in the caller's proxy and its password.
    const auto announce = [&](const std::string& name, const std::string& value) {
        for (const std::string& spelling : {name, lower_case(name)}) {
            if (!environment.set.contains(spelling)) additions.forced_environment[spelling] = value;
        }
    };
    // ALL_PROXY does not name SOCKS5, because httpx then fails unless an extra package is there.
    for (const char* name : {"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"})
        announce(name, fmt::format("http://{}:{}", proxy_address, proxy_port));
    // The sandbox's own names and addresses, its host name among them.
    announce("NO_PROXY", "localhost,.localhost,agentbox,127.0.0.1,127.0.0.0/8,0.0.0.0,::1");
    additions.environment["AGENTBOX_SOCKS_PROXY"] = fmt::format("socks5h://{}:{}", proxy_address, proxy_port);
}

std::string chosen_value(const std::string& name, const EnvironmentPolicy& environment, const Host& host) {
    if (environment.set.contains(name)) return environment.set.at(name);
    return contains(environment.pass, name) ? host.variable(name) : "";
}

/// A mask is lost when the host renames a new file over the masked one. One on its folder is not.
bool would_show_once_replaced(const Plan& plan, const Path& file) {
    const auto shows = [&](const Mount& each) {
        return (each.kind == MountKind::bind || each.kind == MountKind::overlay) &&
               each.source.contains(file);
    };
    const auto hides_folder = [&](const Mount& each) {
        return each.kind == MountKind::mask && !each.source.is_root() && each.source.contains(file.parent());
    };
    return any_of(plan.mounts, shows) && !any_of(plan.mounts, hides_folder);
}

void refuse_writable_words(const std::string& line, const Plan& plan, const Host& host) {
    if (const auto path = first_word_within(line, plan.writable, host))
        fail("the sandbox could change {} before a credential's command uses it on the host; move it", *path);
}

bool listens_at(const PlanAdditions& additions, const std::string& address, uint16_t port) {
    return any_of(additions.listeners, [&](const Listener& each) {
        return each.kind == Listener::Kind::tcp && each.address == address && each.port == port;
    });
}

/// A placeholder is no secret. With a lasting HOME it stays the same, since a program may remember its key.
std::string placeholder_for(const Credential& credential, const std::string& home, const Host& host) {
    constexpr size_t length = 31;
    const std::string start = credential.prefix + "agentbox_";
    if (home.empty()) return start + random_name(length);
    // A nested sandbox's secret is the outer one's placeholder, and must differ from its own.
    return start + sha256(fmt::format("{}\n{}\n{}\n{}", host.own.data, host.is_nested, home, credential.name))
                       .substr(0, length);
}

}  // namespace

std::vector<Endpoint> loopback_targets(const NetworkRule& rule) {
    const auto& range = rule.hosts.range;
    if (!range || range->bits != AddressRange::single || !range->base.is_loopback()) return {};
    std::vector<Endpoint> targets;
    for (const uint16_t port : rule.allowed_ports()) {
        if (port == proxy_port) fail("port {} is the gate's own inside the sandbox; use another", port);
        targets.push_back({rule.hosts.host, port});
    }
    return targets;
}

bool is_reached_from_host(const NetworkPolicy& policy, uint16_t port) {
    return any_of(policy.published, [&](const PublishedPort& each) { return each.inside == port; }) ||
           any_of(policy.logins, [&](const Login& each) { return each.callback_port == port; });
}

Configuration::Configuration(const Policy& policy, const Host& host, PlanAdditions& additions)
    : setup{policy.network, asks(policy.approval) && policy.network.mode != NetworkMode::none,
            host.landlock_abi},
      policy_(policy),
      host_(host),
      workspace_(host.expand(policy.workspace.path, host.current_folder.value_or(Path()))) {
    // Even where nothing is allowed, since `agentbox net` may change that.
    additions.needs_socket_source = true;
    if (policy.network.mode == NetworkMode::none) return;
    const NetworkJudge judge(policy.network, setup.may_ask);
    announce_proxy(policy_.environment, additions);
    additions.files[Path("/etc/resolv.conf")] = fmt::format("nameserver {}\n", resolver_address);
    provide_listeners(judge, additions);
    provide_sockets(additions);
    provide_secrets(additions);
    provide_certificates(judge.may_open_tls(), additions);
    publish_ports();
    if (judge.allows_anything()) setup.proxies = UpstreamProxies(host_);
}

/// The real place of a path from the policy.
Path Configuration::locate(const std::string& written) const {
    const Path path = host_.expand(written, workspace_);
    const auto real = real_path(path);
    if (!real) throw SystemError("find", errno, path.str());
    // The workspace's contents are not trusted, and its symlinks could name any file or socket.
    const Path real_workspace = real_path(workspace_).value_or(workspace_);
    if (!workspace_.contains(host_.home) && (workspace_.contains(path) || real_workspace.contains(path)) &&
        !real_workspace.contains(*real)) {
        fail("{} is a symlink out of the workspace; if you mean {}, name that", path, *real);
    }
    return *real;
}

void Configuration::provide_listeners(const NetworkJudge& judge, PlanAdditions& additions) {
    additions.listeners.push_back({Listener::Kind::tcp, proxy_address, proxy_port});
    roles.push_back({ListenerRole::Kind::proxy});
    additions.listeners.push_back({Listener::Kind::udp, resolver_address, dns_port});
    roles.push_back({ListenerRole::Kind::resolver});

    for (const NetworkRule& rule : judge.allow_rules()) {
        for (const Endpoint& target : loopback_targets(rule)) {
            const std::string address = rule.hosts.range->base.str();
            if (listens_at(additions, address, target.port)) continue;
            additions.listeners.push_back({Listener::Kind::tcp, address, target.port});
            roles.push_back({ListenerRole::Kind::direct, target});
        }
    }
}

void Configuration::provide_sockets(PlanAdditions& additions) {
    for (const std::string& written : policy_.network.sockets) {
        const Path real = locate(written);
        // The workspace's own symlinks are there inside too, and lead to the real place.
        const Path as_written = host_.expand(written, workspace_);
        const Path named =
            workspace_.contains(as_written) && !workspace_.contains(host_.home) ? real : as_written;
        if (host_.files->info(real).kind != FileKind::socket)
            fail("{} is not a socket; for a file use --ro or --rw", named);
        if (SensitivePaths(host_).is_own_state(real))
            fail("{} is agentbox's own, and no sandbox may reach it", named);
        const auto objection = SensitivePaths(host_).objection(real);
        if (objection && !policy_.filesystem.allow_sensitive)
            fail("{} {}; if you mean that, add --allow-sensitive", named, *objection);
        if (any_of(additions.listeners, [&](const Listener& each) { return each.address == named.str(); }))
            continue;
        additions.listeners.push_back({Listener::Kind::unix_stream, named.str()});
        roles.push_back({.kind = ListenerRole::Kind::unix_socket, .path = real});
    }
}

void Configuration::provide_secrets(PlanAdditions& additions) {
    for (const Credential& credential : policy_.network.credentials) {
        const SecretSource& source = credential.source;
        if (credential.is_optional && host_.variable(source.text).empty()) continue;
        const std::string& placeholder =
            setup.placeholders
                .emplace(credential.name, placeholder_for(credential, policy_.filesystem.home, host_))
                .first->second;
        if (credential.sent_after) continue;
        additions.forced_environment[credential.name] = placeholder;
        if (source.kind == SecretSource::Kind::variable && contains(policy_.environment.pass, source.text))
            additions.forced_environment.emplace(source.text, placeholder);
        if (source.kind != SecretSource::Kind::file) continue;
        // As named, because a secret that is rotated is often a symlink that gets replaced.
        const Path named = host_.expand(source.text, workspace_);
        const Path real = locate(source.text);
        secret_files[credential.name] = named;
        additions.secret_files.push_back(real);
        if (source.lifetime) reread_files_.insert(reread_files_.end(), {named, real});
    }
}

void Configuration::provide_certificates(bool opens_tls, PlanAdditions& additions) {
    if (!opens_tls && policy_.network.ca_files.empty()) return;
    Roots roots = system_roots(host_);
    for (const std::string& file : policy_.network.ca_files) {
        const Roots more = read_roots(locate(file));
        roots.insert(roots.end(), more.begin(), more.end());
        add_to_system(more, additions);
    }
    setup.roots = roots;
    if (opens_tls) {
        const CertificateAuthority authority;
        roots.push_back(setup.authority.emplace(authority.encoded()).certificate);
        add_to_system({roots.back()}, additions);
        additions.environment["AGENTBOX_CA_SPKI"] = authority.key_hash();
    }
    provide_trust(roots, chosen_value("JAVA_TOOL_OPTIONS", policy_.environment, host_), additions);
}

/// Otherwise any process of the host could use the gate, and the secrets with it.
void Configuration::require_dead_end(uint16_t port) const {
    const auto leads_out = [&](const ListenerRole& role) {
        return role.kind == ListenerRole::Kind::direct && role.target.port == port &&
               contains(loopback_addresses(), role.target.host.fixed_address());
    };
    if (port == proxy_port || any_of(roles, leads_out))
        fail("cannot publish port {}: inside the sandbox it leads out again; use another", port);
}

Fd Configuration::open_published(const PublishedPort& port, std::string_view flag) const {
    require_dead_end(port.inside);
    try {
        return listen_on_host(port.on_host);
    } catch (const SystemError& error) {
        fail("{}; choose another with {} HOSTPORT:{}", error.what(), flag, port.inside);
    }
}

void Configuration::publish_ports() {
    std::set<std::pair<uint16_t, uint16_t>> done;
    for (const PublishedPort& port : policy_.network.published) {
        if (!done.emplace(port.on_host, port.inside).second) continue;
        published.push_back(open_published(port, "--publish"));
        roles.push_back({ListenerRole::Kind::published, {{}, port.inside}});
    }
    for (const Login& login : policy_.network.logins) {
        if (login.callback_port) require_dead_end(*login.callback_port);
    }
}

void Configuration::refuse_late_secrets() const {
    for (const Credential& each : policy_.network.credentials) {
        if (!setup.placeholders.contains(each.name) && !host_.variable(each.source.text).empty())
            fail("{} is set, but was not when the pool started; start the pool with it", each.source.text);
    }
}

void Configuration::refuse_exposed_sources(const Plan& plan) const {
    for (const Path& file : reread_files_) {
        if (any_of(plan.writable, [&](const Path& folder) { return folder.contains(file); }))
            fail("the sandbox could replace {} before it is read anew; move it out of the writable folders",
                 file);
    }
    for (const Path& file : reread_files_) {
        if (would_show_once_replaced(plan, file))
            fail("{} would show inside once it is replaced; move it, or add --hide {}", file, file.parent());
    }
    for (const Credential& credential : policy_.network.credentials) {
        const SecretSource& source = credential.source;
        refuse_writable_words(source.revoke, plan, host_);
        if (source.kind == SecretSource::Kind::command && source.lifetime)
            refuse_writable_words(source.text, plan, host_);
    }
}

}  // namespace agentbox::gate
