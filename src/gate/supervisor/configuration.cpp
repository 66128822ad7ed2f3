#include "gate/supervisor/configuration.hpp"

#include <set>

#include "approval/approver.hpp"
#include "core/base/error.hpp"
#include "gate/shared/authority.hpp"
#include "gate/shared/socket_address.hpp"
#include "gate/supervisor/trust.hpp"
#include "host/host_command.hpp"
#include "plan/sensitive.hpp"
#include "sys/files.hpp"
#include "sys/text.hpp"

namespace agentbox::gate {
namespace {

/// Above the ephemeral range, and so out of the way of the command's own servers.
constexpr uint16_t proxy_port = 61080;
constexpr uint16_t dns_port = 53;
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

}  // namespace

Configuration::Configuration(const Policy& policy, const Host& host, PlanAdditions& additions)
    : setup{policy.network, asks(policy.approval), host.landlock_abi},
      policy_(policy),
      host_(host),
      workspace_(host.expand(policy.workspace.path, host.current_folder.value_or(Path()))) {
    const NetworkJudge judge(policy.network, setup.may_ask);
    announce_proxy(policy_.environment, additions);
    additions.files[Path("/etc/resolv.conf")] = fmt::format("nameserver {}\n", resolver_address);
    provide_listeners(judge, additions);
    provide_sockets(additions);
    provide_secrets(additions);
    provide_certificates(judge.may_open_tls(), additions);
    publish_ports(additions);
    additions.needs_socket_source |= judge.allows_anything() || !policy_.network.published.empty();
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

    // No client asks a proxy or a resolver about loopback, so such a rule gets a listener at that very place.
    for (const NetworkRule& rule : judge.allow_rules()) {
        const auto& range = rule.hosts.range;
        if (!range || range->bits != AddressRange::single || !range->base.is_loopback()) continue;
        for (const uint16_t port : rule.allowed_ports()) {
            if (port == proxy_port) fail("port {} is the gate's own inside the sandbox; use another", port);
            if (listens_at(additions, range->base.str(), port)) continue;
            additions.listeners.push_back({Listener::Kind::tcp, range->base.str(), port});
            roles.push_back({ListenerRole::Kind::direct, {rule.hosts.host, port}});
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
        const std::string& placeholder =
            setup.placeholders.emplace(credential.name, "agentbox_" + random_name(31)).first->second;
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
    }
    setup.roots = roots;
    if (opens_tls) {
        const CertificateAuthority authority;
        roots.push_back(setup.authority.emplace(authority.encoded()).certificate);
        additions.environment["AGENTBOX_CA_SPKI"] = authority.key_hash();
    }
    provide_trust(roots, chosen_value("JAVA_TOOL_OPTIONS", policy_.environment, host_), additions);
}

void Configuration::publish_ports(const PlanAdditions& additions) {
    std::set<std::pair<uint16_t, uint16_t>> done;
    for (const PublishedPort& port : policy_.network.published) {
        if (!done.emplace(port.on_host, port.inside).second) continue;
        // Otherwise any process of the host could use the gate, and the secrets with it.
        if (listens_at(additions, proxy_address, port.inside) || listens_at(additions, "::1", port.inside))
            fail("cannot publish port {}: inside the sandbox it leads out again; use another", port.inside);
        Fd listener(check(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket"));
        if (!listen_at(listener.get(), SocketAddress(loopback_addresses().front(), port.on_host))) {
            fail("{}; choose another with --publish HOSTPORT:{}",
                 SystemError("listen on the host's port", errno, std::to_string(port.on_host)).what(),
                 port.inside);
        }
        published.push_back(std::move(listener));
        roles.push_back({ListenerRole::Kind::published, {{}, port.inside}});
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
