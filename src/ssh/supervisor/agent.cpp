#include "ssh/supervisor/agent.hpp"

#include <deque>
#include <set>

#include "gate/shared/openssl.hpp"
#include "privsep/parser.hpp"
#include "ssh/shared/encoding.hpp"
#include "ssh/supervisor/agent_call.hpp"
#include "ssh/supervisor/hosts.hpp"
#include "ssh/supervisor/signing.hpp"
#include "sys/base64.hpp"
#include "sys/notice.hpp"
#include "sys/text.hpp"

namespace agentbox::ssh {
namespace {

constexpr const char* socket_inside = "/agentbox/ssh-agent";
constexpr size_t largest_message = size_t{160} << 10;
constexpr size_t most_messages_at_once = 64;
constexpr size_t most_lines = 20;
/// Each is a record, and a flood of those would push the older ones out of the log.
constexpr size_t most_signatures = 10'000;
constexpr auto patience_with_agent = std::chrono::minutes(2);

/// As `ssh-add -l` shows it.
std::string fingerprint_of(const std::string& key) {
    gate::start_openssl();
    return "SHA256:" + replaced(to_base64(gate::digest(EVP_sha256(), key)), "=", "");
}

Denial denial_for(Refusal refusal) {
    switch (refusal) {
        case Refusal::other_host:
            return {"ssh", "a login to a host that has proved no granted key", 1, "--ssh HOST"};
        case Refusal::other_user:
            return {"ssh", "a login as another user, or with another key", 1, "--ssh USER@HOST"};
        case Refusal::forwarding: return {"ssh", "a forwarded connection", 1, "use ssh -J in place of -A"};
        case Refusal::no_signing: return {"ssh", "a signature for git", 1, "--sign"};
        case Refusal::other_data:
            return {"ssh", "a signature that is neither a login nor git's", 1, "sign it outside"};
        case Refusal::other_request:
            return {"ssh", "a request other than to list or to sign", 1, "run ssh-add outside"};
    }
    fail("it sent a malformed message");
}

class Agent final : public Observer {
public:
    Agent(const Policy& policy, const Host& host, AuditTrail& audit, PlanAdditions& additions)
        : audit_(audit),
          tools_(policy, host),
          keyring_(tools_),
          hosts_(provide_hosts(policy.ssh.hosts, tools_, keyring_, additions)),
          listener_index_(additions.listeners.size()) {
        if (policy.ssh.sign) signing_key_ = provide_signing(tools_, keyring_, additions);
        additions.listeners.push_back({Listener::Kind::unix_stream, socket_inside});
        additions.forced_environment["SSH_AUTH_SOCK"] = socket_inside;
    }

    void prepare(const Plan& plan) override { id_ = plan.id; }

    /// At once, since a client may leave descriptors in the listener's queue, and closing one can block.
    void attach(Handles& handles, Controls& /*controls*/) override {
        const Fd listener = std::move(handles.listeners.at(listener_index_));
        Setup setup;
        for (const GrantedHost& host : hosts_) setup.hosts.push_back(host.known);
        if (signing_key_) setup.signing_key = signing_key_->key;
        link_.emplace(std::move(filter_.emplace(process_name).link), largest_message)
            .post(setup, {listener.get()});
    }

    void watch(Poller& poller) override {
        poller.on_writable(unprinted_.empty() ? -1 : STDERR_FILENO, [this] {
            pollfd room{STDERR_FILENO, POLLOUT, 0};  // an earlier handler may have used it up
            for (; !unprinted_.empty() && poll(&room, 1, 0) > 0; unprinted_.pop_front())
                notice(unprinted_.front());
        });
        if (!filter_) return;
        link_->watch_backlog(poller);
        if (!pending_) return poller.on_readable(link_->descriptor(), [this] { catch_up(); });
        poller.on_readable(pending_->call.descriptor(), [this] { hear_agent(); });
        poller.at(pending_->deadline, [this] {
            if (pending_ && Clock::now() >= pending_->deadline)
                decline("your ssh agent did not answer in time");
        });
    }

    void report(Result& result) override {
        catch_up();
        for (; !unprinted_.empty(); unprinted_.pop_front()) notice(unprinted_.front());
        said_.clear();
        for (auto& [refusal, denial] : std::exchange(denials_, {})) result.denials.add(std::move(denial));
        for (const auto& [use, count] : std::exchange(uses_, {}))
            result.credentials.add({use.first, use.second, count});
    }

    void finish(Result& result) override {
        report(result);
        filter_.reset();
    }

private:
    struct Pending {
        AgentCall call;
        std::map<std::string, std::string> record;
        Clock::time_point deadline = Clock::now() + patience_with_agent;
    };

    void catch_up() try {
        for (size_t heard = 0; filter_ && !pending_ && heard < most_messages_at_once; ++heard) {
            if (link_->backlog() > 1) fail("it does not read its messages");
            const auto received = link_->receive();
            if (link_->has_ended()) fail("its process ended");
            if (!received) return;
            std::visit([this](const auto& message) { this->hear(message); }, received->message);
        }
    } catch (const std::exception& error) {
        filter_.reset();
        say(fmt::format("the ssh filter has failed, so nothing more is signed: {}", error.what()));
    }

    // Each throws at what no honest filter would say.

    void hear(const Login& login) {
        const GrantedHost& host = hosts_.at(login.host);
        if (!host.known.admits(login.user, login.identity)) fail("it asked for a login that is not granted");
        ask(*std::ranges::find(host.identities, login.identity, &Identity::key), login.data(), login.flags,
            &login.proof, {{"purpose", "ssh"}, {"target", host.target}, {"user", valid_utf8(login.user)}});
    }

    void hear(const GitSignature& wanted) {
        if (!signing_key_) fail("it asked for a signature that is not granted");
        const std::basic_string_view bytes(gate::as_bytes(wanted.digest), wanted.digest.size());
        ask(*signing_key_, wanted.data(), wanted.flags, nullptr,
            {{"purpose", "sign"},
             {"target", "git"},
             {"digest", fmt::format("{}:{:02x}", wanted.hash, fmt::join(bytes, ""))}});
    }

    void hear(Refusal refusal) {
        const Denial denial = denial_for(refusal);
        const auto [known, is_new] = denials_.try_emplace(refusal, denial);
        if (!is_new) ++known->second.count;
        const std::string_view verb = denial.hint.starts_with("--") ? "to allow it, add " : "";
        say(fmt::format("the ssh agent refused {}; {}{}", denial.target, verb, denial.hint));
    }

    void hear(const auto& /*other*/) { fail("it sent a message out of turn"); }

    void ask(const Identity& identity, const std::string& data, uint32_t flags, const SessionProof* proof,
             std::map<std::string, std::string> record) {
        if (++asked_ > most_signatures)
            return decline(
                fmt::format("a sandbox gets at most {} signatures; start another", most_signatures));
        record["key"] = fingerprint_of(identity.signer);
        try {
            pending_.emplace(Pending{AgentCall(identity, data, flags, proof), std::move(record)});
        } catch (const Error& error) {
            decline_for(error);
        }
    }

    /// No signature goes in before its record is written.
    void hear_agent() try {
        const std::optional<std::string> answer = pending_ ? pending_->call.receive() : std::nullopt;
        if (!answer) return;
        try {
            const std::string warning = audit_.record_event({"signature", id_, pending_->record});
            if (!warning.empty()) say(warning);
        } catch (const Error& error) {
            return decline(fmt::format("a signature is held back: {}", error.what()));
        }
        ++uses_[{pending_->record.at("purpose"), pending_->record.at("target")}];
        pending_.reset();
        link_->post(Answer{*answer});
    } catch (const Error& error) {
        decline_for(error);
    }

    void decline_for(const Error& error) {
        decline(fmt::format("your ssh agent did not sign: {}; check it with `ssh-add -l`", error.what()));
    }

    void decline(const std::string& line) {
        pending_.reset();
        say(line);
        link_->post(Answer{as_byte(number::failure)});
    }

    void say(const std::string& line) {
        if (said_.size() < most_lines && said_.insert(line).second) unprinted_.push_back(line);
    }

    AuditTrail& audit_;
    HostTools tools_;
    Keyring keyring_;
    std::vector<GrantedHost> hosts_;
    std::optional<Identity> signing_key_;
    size_t listener_index_;
    std::string id_;
    std::optional<Link> link_;
    std::optional<privsep::Child> filter_;  ///< empty once it has failed
    std::optional<Pending> pending_;
    size_t asked_ = 0;
    std::map<Refusal, Denial> denials_;
    std::map<std::pair<std::string, std::string>, uint64_t> uses_;  ///< by purpose and target
    std::set<std::string> said_;
    std::deque<std::string> unprinted_;
};

}  // namespace

void require_isolation(const Policy& policy, const Abilities& abilities) {
    if (!policy.ssh.needs_agent() || (abilities.has_namespaces && !abilities.has_guest)) return;
    fail("{} needs a socket that {} isolation cannot give the command; use --isolation namespace",
         policy.ssh.sign ? "--sign" : "--ssh", name_of(policy.isolation));
}

std::unique_ptr<Observer> make_agent(const Policy& policy, const Host& host, AuditTrail& audit,
                                     PlanAdditions& additions) {
    if (!policy.ssh.needs_agent()) return nullptr;
    return std::make_unique<Agent>(policy, host, audit, additions);
}

}  // namespace agentbox::ssh
