#include "gate/supervisor/login_service.hpp"

#include "core/base/error.hpp"
#include "core/base/strings.hpp"
#include "gate/supervisor/host_access.hpp"

namespace agentbox::gate {
namespace {

constexpr std::chrono::milliseconds pause_between_looks{500};
constexpr size_t most_announced = 4096;

}  // namespace

LoginService::LoginService(const Policy& policy, const Host& host, NetworkLog& log, Links links)
    : policy_(policy), log_(log), links_(std::move(links)) {
    for (const Login& login : policy.network.logins)
        logins_.push_back({login, LoginStore(login, policy.filesystem.home, host)});
}

void LoginService::add_to(PlanAdditions& additions) const {
    const bool can_share = !policy_.filesystem.home.empty() &&
                           any_of(logins_, [](const Kept& each) { return !each.login.file.empty(); });
    if (policy_.network.shares_login && !can_share)
        fail("--share-login needs a --home and a login with a file, as an agent's profile has; remove it");
    for (const Kept& each : logins_) {
        if (each.login.file.empty()) continue;
        if (const auto contents = each.store.shared_contents())
            additions.files[Path(inside::home) / each.login.file] = *contents;
    }
}

LoginService::Kept& LoginService::kept(const std::string& name) {
    for (Kept& each : logins_) {
        if (each.login.name == name) return each;
    }
    fail("it asked about a login that there is not");
}

void LoginService::announce(const Login& login, const LoginTokens& tokens) {
    for (const std::string& token : {tokens.access_token, tokens.refresh_token, tokens.id_token}) {
        if (!token.empty() && announced_.size() < most_announced && announced_.insert(token).second)
            links_.on_secret(login.name, token);
    }
}

void LoginService::announce_tokens() {
    for (const Kept& each : logins_) {
        for (const std::string& id : each.store.ids()) {
            if (const auto tokens = each.store.read(id)) announce(each.login, *tokens);
        }
    }
}

Reply LoginService::answer(const Request& request) {
    Kept& entry = kept(request.subject);
    if (request.kind != Request::Kind::lock_login && !LoginTokens::is_id(request.tokens.id))
        fail("it named a login by a malformed id");
    Reply reply{request.id};
    try {
        if (request.kind == Request::Kind::lock_login) {
            if (!entry.store.try_lock()) reply.error = EWOULDBLOCK;
        } else if (request.kind == Request::Kind::read_tokens) {
            reply.tokens = entry.store.read(request.tokens.id);
            if (reply.tokens) announce(entry.login, *reply.tokens);
        } else if (request.kind == Request::Kind::forget_tokens) {
            entry.store.forget(request.tokens.id);
        } else {
            save(entry, request);
        }
    } catch (const Error& error) {
        log_.warn(fmt::format("the login {} may not last: {}", entry.login.name, error.what()));
        reply.error = EIO;
    }
    return reply;
}

void LoginService::save(Kept& entry, const Request& request) {
    announce(entry.login, request.tokens);
    entry.store.save(request.tokens);
    if (request.kind != Request::Kind::save_new_tokens || entry.login.file.empty()) return;
    // Only at the user's word, or a poisoned project could move all others to an attacker's account.
    if (policy_.network.shares_login) return entry.store.share(request.tokens.id, request.shared_file);
    if (policy_.agent.home_per_project)
        log_.tell("this login is for this project alone; for one that all use, log in with --share-login");
}

void LoginService::unlock_all() {
    for (Kept& each : logins_) each.store.unlock();
}

void LoginService::watch(Poller& poller, const Controls& controls) {
    if (!any_of(logins_, [](const Kept& each) { return each.login.callback_port.has_value(); })) return;
    poller.at(next_look_, [this, &controls] {
        next_look_ = Clock::now() + pause_between_looks;
        const std::vector<uint16_t> ports = controls.listening_ports();
        for (Kept& each : logins_) {
            if (each.login.callback_port)
                follow_callback_port(each, contains(ports, *each.login.callback_port));
        }
    });
}

/// The port is fixed, and other runs and the host's own agent need it too, so we hold it only during a login.
void LoginService::follow_callback_port(Kept& entry, bool is_open_inside) {
    const uint16_t port = entry.login.callback_port.value();
    if (!is_open_inside) entry.has_warned = false;
    if (is_open_inside == entry.is_listening) return;
    try {
        if (is_open_inside) {
            const Fd listener = listen_on_host(port);
            links_.tell_gate(ListenerRole{ListenerRole::Kind::callback, {{}, port}}, listener.get());
        } else {
            links_.tell_gate(CloseCallback{port}, -1);
        }
        entry.is_listening = is_open_inside;
    } catch (const SystemError& error) {
        if (std::exchange(entry.has_warned, true)) return;
        log_.warn(
            fmt::format("the browser cannot reach the login {} yet: {}; end the program that has the port",
                        entry.login.name, error.what()));
    }
}

}  // namespace agentbox::gate
