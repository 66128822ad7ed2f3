#include "gate/supervisor/network.hpp"

#include <span>

#include "core/base/error.hpp"
#include "gate/shared/login_timing.hpp"
#include "gate/supervisor/trust.hpp"
#include "sys/text.hpp"

namespace agentbox {
namespace {

using namespace gate;
using namespace std::chrono_literals;

constexpr size_t most_messages_at_once = 64;
constexpr auto patience_with_gate = 2s;

/// The flag of some setting that needs the gate; empty if there is none.
std::string_view first_grant(const NetworkPolicy& network) {
    if (network.mode == NetworkMode::any_public) return "--net public";
    if (!network.allow.empty()) return "--allow-net";
    if (!network.credentials.empty()) return "--secret";
    if (!network.logins.empty()) return "a login";
    if (network.shares_login) return "--share-login";
    if (!network.host_ports.empty()) return "--host-port";
    if (!network.published.empty()) return "--publish";
    if (!network.sockets.empty()) return "--socket";
    if (!network.pins.empty()) return "--resolve";
    if (!network.ca_files.empty()) return "--ca-file";
    return {};
}

}  // namespace

Network::Network(const Policy& policy, const Host& host, GateListeners listeners, int late_notices)
    : policy_(policy),
      host_(host),
      listeners_(std::move(listeners)),
      late_notices_(late_notices),
      secrets_(policy.network.credentials, host,
               [this](const SecretValue& secret) {
                   listeners_.on_secret(secret.name, secret.value);
                   tell(secret);
               }),
      logins_(policy, host, log_, {listeners_.on_secret, [this](const ToGate& message, int descriptor) {
                                       start_gate();
                                       tell(message, descriptor);
                                   }}) {}

Network::~Network() {
    gate_.reset();
    secrets_.revoke_all();
    if (revoker_) revoker_->dismiss();
}

void Network::add_to(PlanAdditions& additions) {
    first_listener_ = additions.listeners.size();
    configuration_ = std::make_unique<Configuration>(policy_, host_, additions);
    logins_.add_to(additions);
    secrets_.keep_only(configuration_->setup.placeholders);
    for (const auto& [name, file] : configuration_->secret_files) secrets_.locate_file(name, file);
}

void Network::prepare(const Plan& plan) {
    description_ = {plan.id, policy_.name, plan.workspace.host_path.str()};
    has_guest_ = plan.abilities.has_guest;
    logins_.announce_tokens();
    if (configuration_->setup.may_ask)
        approvals_.emplace(approver_for(policy_, host_, plan.id),
                           [this](const ApprovalReply& reply) { tell(reply); });
    if (policy_.network.credentials.empty()) return;
    configuration_->refuse_late_secrets();
    configuration_->refuse_exposed_sources(plan);
    std::vector<Path> untrusted = plan.writable;
    if (plan.workspace.mode != WorkspaceMode::empty) untrusted.push_back(plan.workspace.host_path);
    secrets_.fetch_all(HostShell(host_, untrusted));
    refuse_secret_in(read_file(AT_FDCWD, "/proc/self/cmdline").value_or(""));

    const auto is_revoked = [](const Credential& each) { return !each.source.revoke.empty(); };
    if (revoker_ || !any_of(policy_.network.credentials, is_revoked)) return;
    // Only the gate could use a secret, and that ends with us, so there is no init to wait for.
    revoker_.emplace(Watchdog::Context{.notices = late_notices_},
                     [this](const std::vector<Fd>&) { secrets_.revoke_all(); });
}

void Network::refuse_secret_in(std::string_view command_line) const {
    if (const auto name = secrets_.find_in(command_line)) {
        fail(
            "the command line holds the secret {0} itself; let the sandbox expand it, as in sh -c '... ${0}'",
            *name);
    }
}

void Network::begin(const protocol::Spawn& command) {
    for (const std::string& entry : command.environment) {
        if (const auto name = secrets_.find_in(entry)) {
            fail("the variable {} would bring the secret {} into the sandbox; do not pass it",
                 entry.substr(0, entry.find('=')), *name);
        }
        port_hints_.add(entry);
    }
    const std::string line = fmt::to_string(fmt::join(command.arguments, " "));
    refuse_secret_in(line);
    port_hints_.add(line);
    if (!command.arguments.empty()) description_.program = command.arguments.front();
    if (gate_) tell(port_hints_);
}

void Network::attach(Handles& handles, Controls& controls) {
    controls_ = &controls;
    listens_from_ = Clock::now() + (policy_.is_named ? 0ms : live::listening_delay);
    inside_.attach(std::move(handles.socket_requests));
    const size_t inside = configuration_->roles.size() - configuration_->published.size();
    for (Fd& socket : std::span(handles.listeners).subspan(first_listener_, inside))
        sockets_.push_back(std::move(socket));
    for (Fd& socket : configuration_->published) sockets_.push_back(std::move(socket));
}

void Network::watch(Poller& poller) {
    // The first client waits in the listener's queue meanwhile, so there is no race to lose.
    for (const Fd& socket : sockets_) poller.on_readable(socket.get(), [this] { start_gate(); });
    if (approvals_) approvals_->watch(poller, *controls_);
    if (!approvals_ || !approvals_->is_prompting()) log_.watch(poller);
    logins_.watch(poller, *controls_);
    watch_for_changes(poller);
    watch_gate(poller);
}

void Network::watch_gate(Poller& poller) {
    secrets_.watch(poller);
    inside_.watch(poller);
    if (gate_) gate_->watch(poller, [this] { catch_up(); });
}

void Network::start_gate() {
    // Our copies are closed, so that nothing listens once the gate has gone.
    const std::vector<Fd> sockets = std::exchange(sockets_, {});
    if (std::exchange(has_started_gate_, true)) return;
    Setup& setup = configuration_->setup;
    try {
        setup.proxies = UpstreamProxies(host_);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): then nothing is allowed, or ever will be
    }
    try {
        if (setup.roots.empty() && setup.proxies.uses_tls()) setup.roots = system_roots(host_);
        gate_.emplace();
        tell(setup);
    } catch (const Error& error) {
        return give_up(error.what());
    }
    for (const SecretValue& secret : secrets_.newest_values()) tell(secret);
    tell(port_hints_);
    for (size_t i = 0; i < sockets.size(); ++i) tell(configuration_->roles.at(i), sockets[i].get());
}

void Network::tell(const ToGate& message, int descriptor) {
    if (gate_) gate_->post(message, descriptor);
}

void Network::give_up(std::string_view cause) {
    gate_.reset();
    logins_.unlock_all();
    failure_ = fmt::format("the gate has failed, so the sandbox has no network any more: {}", cause);
    log_.warn(failure_);
}

void Network::catch_up() try {
    // Bounded, so that a flood cannot keep us from the limits and the clock.
    for (size_t heard = 0; gate_ && heard < most_messages_at_once; ++heard) {
        const std::optional<FromGate> message = gate_->receive();
        if (!message) return;
        std::visit([this](const auto& each) { this->hear(each); }, *message);
    }
} catch (const std::exception& error) {
    give_up(error.what());
}

void Network::hear(const ApprovalRequest& request) {
    // The question is worded here, so that the gate cannot show one host and mean another.
    const NetworkJudge judge(configuration_->setup.policy, approvals_.has_value());
    Objection refusal = judge.judge_connection(request.target);
    // The question may have crossed a change of the rules. The gate then judges by the new ones.
    if (has_changed_rules_ && !judge.may_ask_about(request.target))
        return tell(ApprovalReply{request.target, Decision::withdrawn});
    if (!approvals_ || !refusal || !judge.may_ask_about(request.target) ||
        ++approvals_asked_ > most_approval_requests)
        fail("it asked for an approval out of turn");
    if (judge.has_credential(request.target)) refusal->reason += "; a secret could be used there";
    approvals_->add(request.target, *refusal);
}

void Network::hear(const Request& request) {
    // A reply that waits may hold one of our descriptors. The margin is for the other messages.
    if (gate_->backlog() + inside_.backlog() > 2 * most_open_requests + configuration_->roles.size())
        fail("it has too many requests open");
    if (request.kind >= Request::Kind::lock_login) return tell(logins_.answer(request));
    Reply reply{request.id};
    Fd connection;
    if (request.kind == Request::Kind::renew_secret) {
        return secrets_.renew(request.subject, [this, reply](const std::optional<std::string>& failure) {
            if (failure) log_.warn(*failure);
            tell(reply);
        });
    }
    const bool is_ipv4 = request.kind == Request::Kind::ipv4_socket_inside;
    if (is_ipv4 || request.kind == Request::Kind::ipv6_socket_inside)
        return inside_.make(is_ipv4 ? AF_INET : AF_INET6, SOCK_STREAM,
                            [this, reply](const Fd& socket) { tell(reply, socket.get()); });
    try {
        if (request.kind == Request::Kind::read_resolver_files) {
            read_resolver_files(request.subject, policy_.network.name_servers, reply);
        } else if (request.kind == Request::Kind::list_own_addresses) {
            reply.addresses = own_addresses();
        } else {
            connection = connect_granted_socket(request.subject, configuration_->roles);
        }
    } catch (const SystemError& error) {
        reply.error = error.code;
    }
    tell(reply, connection.get());
}

void Network::hear(const Flushed& /*flushed*/) {
    if (flushes_awaited_-- == 0) fail("it sent a message out of turn");
    approvals_asked_ = 0;
    if (is_finishing_ && flushes_awaited_ == 0) gate_.reset();
}

/// The one place where we wait for the gate. A command has ended, and its result needs the last counts.
void Network::flush_gate() {
    if (!gate_) return;
    tell(Flush{is_finishing_});
    ++flushes_awaited_;
    auto deadline = Clock::now() + patience_with_gate + (is_finishing_ ? closing_time : 0ms);
    if (is_finishing_ && !policy_.network.logins.empty()) deadline += patience_with_last_refresh;
    for (Poller poller; gate_ && flushes_awaited_ > 0; poller.wait()) {
        if (Clock::now() >= deadline)
            return log_.warn("the gate did not report in time, so its lists may be incomplete");
        watch_gate(poller);
        poller.at(deadline, [] {});
    }
}

void Network::report(Result& result) {
    flush_gate();
    if (approvals_) approvals_->report(result);
    if (!failure_.empty()) log_.warn(failure_);
    log_.report(result, !approvals_ || !approvals_->is_prompting());
}

void Network::finish(Result& result) {
    control_.reset();
    if (approvals_) approvals_->withdraw();
    // A command may have connected and ended before we looked.
    Poller last_look;
    for (const Fd& socket : sockets_) last_look.on_readable(socket.get(), [this] { start_gate(); });
    last_look.at(Clock::now(), [] {});
    last_look.wait();
    is_finishing_ = true;
    flush_gate();
    gate_.reset();
    logins_.unlock_all();
    secrets_.revoke_all();
    if (revoker_) revoker_->dismiss();
    revoker_.reset();
    report(result);
}

bool needs_gate(const Policy& policy, const Abilities& abilities) {
    const bool has_namespace = abilities.has_namespaces;
    if (has_namespace && policy.network.mode != NetworkMode::none) return true;
    // Deny rules and limits are met by having no network. A grant is not.
    const std::string_view grant = first_grant(policy.network);
    if (grant.empty()) return has_namespace;
    if (has_namespace) fail("{} has no effect with --net none; remove it, or use --net allowlist", grant);
    fail("process isolation has no network, so {} cannot work; use --isolation namespace --net allowlist",
         grant);
}

}  // namespace agentbox
