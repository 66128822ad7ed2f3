#pragma once

#include <functional>
#include <list>
#include <set>

#include "gate/supervisor/login_store.hpp"
#include "gate/supervisor/network_log.hpp"
#include "lifecycle/observer.hpp"

namespace agentbox::gate {

/// The supervisor's part in logins: it stores their tokens for the gate, and opens their callback ports.
class LoginService {
public:
    struct Links {
        std::function<void(const std::string& name, const std::string& value)> on_secret;
        /// Starts the gate if need be.
        std::function<void(const ToGate& message, int descriptor)> tell_gate;
    };

    /// The arguments outlive it.
    LoginService(const Policy& policy, const Host& host, NetworkLog& log, Links links);

    /// Gives HOME the files of shared logins. Throws if the policy cannot be met.
    void add_to(PlanAdditions& additions) const;
    /// Tells `on_secret` of every stored token.
    void announce_tokens();
    /// Throws at what no honest gate would ask.
    Reply answer(const Request& request);
    void unlock(const std::string& name) { kept(name).store.unlock(); }
    /// For when the gate has gone.
    void unlock_all();
    void watch(Poller& poller, const Controls& controls);

private:
    struct Kept {
        const Login& login;
        LoginStore store;
        bool is_listening = false;  ///< the gate has its callback port on the host
        bool has_warned = false;
    };

    Kept& kept(const std::string& name);
    void announce(const Login& login, const LoginTokens& tokens);
    void save(Kept& entry, const Request& request);
    void follow_callback_port(Kept& entry, bool is_open_inside);

    const Policy& policy_;
    NetworkLog& log_;
    Links links_;
    std::list<Kept> logins_;
    std::set<std::string> announced_;
    Clock::time_point next_look_;
};

}  // namespace agentbox::gate
