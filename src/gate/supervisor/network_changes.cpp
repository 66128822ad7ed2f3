// The part of Network that serves `agentbox net`. Each change is checked, then recorded, and then made.

#include "core/base/error.hpp"
#include "core/base/strings.hpp"
#include "gate/supervisor/network.hpp"
#include "policy/net_changes.hpp"

namespace agentbox {
namespace {

using namespace gate;
using Verb = live::Question::Action;

constexpr const char* live_origin = "agentbox net";
constexpr std::chrono::seconds patience{4};

std::string name_of(NetworkMode mode) {
    if (mode == NetworkMode::none) return "none";
    return mode == NetworkMode::allowlist ? "allowlist" : "public";
}

bool has_listener(const std::vector<ListenerRole>& roles, const Endpoint& target) {
    return any_of(roles, [&](const ListenerRole& role) {
        return role.kind == ListenerRole::Kind::direct && role.target.port == target.port &&
               role.target.host.fixed_address() == target.host.fixed_address();
    });
}

bool is_ours_to_write(const Path& folder) {
    struct stat status {};
    return stat(folder.c_str(), &status) == 0 && status.st_uid == geteuid() &&
           access(folder.c_str(), W_OK) == 0;
}

/// Empty unless the rule is for a host of a login, where an allow rule adds no request.
std::string login_warning(const std::vector<Login>& logins, const NetworkRule& rule) {
    const auto overlaps = [&](const NetworkRule& listed) {
        return rule.hosts.matches(listed.hosts.host) && any_of(listed.allowed_ports(), [&](uint16_t port) {
                   return contains(rule.allowed_ports(), port);
               });
    };
    for (const Login& login : logins) {
        if (any_of(login.rules(), overlaps)) {
            return fmt::format(
                "the hosts of the login {} still take only the requests that it lists; see "
                "agentbox-credentials(7)",
                login.name);
        }
    }
    return "";
}

}  // namespace

void Network::watch_for_changes(Poller& poller) {
    if (control_) return control_->watch(poller);
    if (!listens_from_) return;
    poller.at(*listens_from_, [this] {
        listens_from_.reset();
        try {
            control_.emplace(host_, description_.id, std::bind_front(&Network::change, this));
        } catch (const Error& error) {
            // Where there is no state folder to write in, the audit log has said so already.
            if (is_ours_to_write(host_.own.state))
                log_.tell(fmt::format("`agentbox net` cannot reach this sandbox: {}", error.what()));
        }
    });
}

bool Network::serves_port(uint16_t port) const {
    const auto is_here = [&](const ListenerRole& role) {
        return (role.kind == ListenerRole::Kind::proxy ? proxy_port : role.target.port) == port;
    };
    return is_reached_from_host(configuration_->setup.policy, port) || any_of(configuration_->roles, is_here);
}

live::State Network::change(const live::Question& question, pid_t client) {
    std::string warning;
    const auto record = [&] {
        // A deny is never held up by the log.
        const std::map<std::string, std::string> members{
            {"action", std::string(live::name_of(question.action))}, {"rule", question.rule}};
        warning =
            listeners_.on_change({"net", description_.id, members, client, question.action != Verb::deny});
    };
    if (question.action != Verb::list && !failure_.empty()) throw Error(failure_);
    if (question.action == Verb::publish) {
        publish(parse_published_port(question.rule), record);
    } else if (question.action != Verb::list) {
        const NetworkRule rule = NetworkRule::parse(question.rule, live_origin);
        change_rules(question.action, rule, record);
        const std::string more =
            question.action == Verb::allow ? login_warning(policy_.network.logins, rule) : "";
        warning += (warning.empty() || more.empty() ? "" : "; ") + more;
    }
    live::State state = describe_rules();
    state.warning = warning;
    return state;
}

live::State Network::describe_rules() const {
    const NetworkPolicy& network = configuration_->setup.policy;
    live::State state = description_;
    state.mode = name_of(network.mode);
    const NetworkJudge judge(network);
    for (const NetworkRule& rule : judge.allow_rules())
        state.rules.push_back({"allow", rule.text, rule.origin});
    for (const NetworkRule& rule : network.deny) state.rules.push_back({"deny", rule.text, rule.origin});
    for (size_t i = 0; i < network.published.size(); ++i) {
        const PublishedPort& port = network.published[i];
        state.rules.push_back({"publish", fmt::format("{}:{}", port.on_host, port.inside),
                               i < policy_.network.published.size() ? "" : live_origin});
    }
    return state;
}

void Network::change_rules(Verb action, const NetworkRule& rule, const std::function<void()>& record) {
    Setup& setup = configuration_->setup;
    NetworkPolicy changed = setup.policy;
    std::vector<NewListener> listeners;
    // The authority's certificate is among the files and variables that the command began with.
    if (rule.looks_at_requests() && !setup.authority) {
        fail(
            "a rule on a method or path needs the gate to open TLS, which this sandbox was not started for; "
            "name the whole host, or start it with such a rule");
    }
    if (action == Verb::deny) {
        deny_from_now(changed, rule);
    } else {
        allow_from_now(changed, rule);
        if (NetworkJudge(changed).may_open_tls() && !setup.authority) {
            fail(
                "a secret, a limit on requests or a rule on paths needs the gate to open TLS, which this "
                "sandbox was not started for; start it with an --allow-net");
        }
        setup.proxies = UpstreamProxies(host_);
        listeners = listeners_for(rule);
    }
    record();

    has_changed_rules_ = true;
    setup.policy = changed;
    for (const NewListener& each : listeners) hand_over(each);
    if (!gate_) return;
    tell(Rules{changed.mode, changed.allow, changed.deny,
               action == Verb::deny ? std::optional(rule) : std::nullopt});
    ++rules_awaited_;
    if (!wait_for([this] { return !gate_ || rules_awaited_ == 0; }))
        give_up("it did not take new rules in time");
    if (!failure_.empty()) throw Error(failure_);
}

void Network::hear(const RulesInForce& /*in_force*/) {
    if (rules_awaited_-- == 0) fail("it sent a message out of turn");
}

/// Those that the sandbox would have had, had it been started with this allow rule.
std::vector<Network::NewListener> Network::listeners_for(const NetworkRule& rule) {
    const NetworkPolicy& network = configuration_->setup.policy;
    const IpAddress loopback = loopback_addresses().front();
    std::vector<NewListener> listeners;
    if (!any_of(configuration_->roles,
                [](const auto& role) { return role.kind == ListenerRole::Kind::proxy; })) {
        require_no_guest("a first rule", "--net allowlist");
        // Without a network, the sandbox's resolv.conf names this address.
        listeners.push_back({{ListenerRole::Kind::resolver}, listen_inside(loopback, dns_port, SOCK_DGRAM)});
        listeners.push_back({{ListenerRole::Kind::proxy}, listen_inside(loopback, proxy_port, SOCK_STREAM)});
    }
    for (const Endpoint& target : loopback_targets(rule)) {
        if (has_listener(configuration_->roles, target)) continue;
        require_no_guest("a port of the host's loopback", "--allow-net " + rule.text);
        if (is_reached_from_host(network, target.port))
            fail("port {} of the sandbox is reached from the host, so it cannot lead out too", target.port);
        listeners.push_back({{ListenerRole::Kind::direct, target},
                             listen_inside(target.host.fixed_address().value(), target.port, SOCK_STREAM)});
    }
    return listeners;
}

void Network::publish(const PublishedPort& port, const std::function<void()>& record) {
    std::vector<PublishedPort>& published = configuration_->setup.policy.published;
    if (any_of(published,
               [&](const auto& each) { return each.on_host == port.on_host && each.inside == port.inside; }))
        return;
    require_no_guest("a published port", fmt::format("--publish {}:{}", port.on_host, port.inside));
    const NewListener listener{
        {ListenerRole::Kind::published, {{}, port.inside}},
        configuration_->open_published(port, "agentbox net publish " + description_.id)};
    record();
    published.push_back(port);
    hand_over(listener);
    if (!failure_.empty()) throw Error(failure_);
}

/// A guest's bridge learns of these at the boot only.
void Network::require_no_guest(std::string_view what, const std::string& flag) const {
    if (has_guest_)
        fail("under this isolation, {} cannot be added later; start the sandbox with {}", what, flag);
}

Fd Network::listen_inside(const IpAddress& address, uint16_t port, int type) {
    const SocketAddress place(address, port);
    const auto made = std::make_shared<std::optional<Fd>>();
    inside_.make(place.family(), type, [made](Fd socket) { *made = std::move(socket); });
    if (!wait_for([&] { return made->has_value(); }) || !made->value())
        fail("the sandbox's init gives no socket; try again");
    Fd socket = std::move(made->value());
    if (type == SOCK_STREAM ? listen_at(socket.get(), place)
                            : bind(socket.get(), place.get(), place.size()) == 0)
        return socket;
    throw SystemError("listen inside the sandbox on port", errno, std::to_string(port));
}

void Network::hand_over(const NewListener& listener) {
    start_gate();
    configuration_->roles.push_back(listener.role);
    tell(listener.role, listener.socket.get());
}

/// False if that took too long. The caller of `agentbox net` is waiting, and the limits can for a moment.
bool Network::wait_for(const std::function<bool()>& condition) {
    const auto deadline = Clock::now() + patience;
    for (Poller poller; !condition(); poller.wait()) {
        if (Clock::now() >= deadline) return false;
        watch_gate(poller);
        poller.at(deadline, [] {});
    }
    return true;
}

}  // namespace agentbox
