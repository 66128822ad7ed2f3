#pragma once

#include <deque>
#include <list>

#include "gate/shared/messages.hpp"
#include "host/host_command.hpp"

namespace agentbox::gate {

/// Fetches, renews and revokes the values behind the placeholders.
class SecretStore {
public:
    using OnValue = std::function<void(const SecretValue&)>;
    using OnFetched = std::function<void(const std::optional<std::string>& failure)>;

    SecretStore(const std::vector<Credential>& credentials, const Host& host, OnValue on_value);

    /// An optional secret that is not there has no placeholder.
    void keep_only(const std::map<std::string, std::string>& placeholders);
    void locate_file(const std::string& name, const Path& file) { secrets_.at(name).file = file; }
    /// Fetches what has not been fetched yet, and waits for it. Throws.
    void fetch_all(HostShell shell);
    /// Does not wait. Fetches nothing unless the secret has expired, or within a second of a failure.
    void renew(const std::string& name, const OnFetched& on_fetched);
    void watch(Poller& poller);
    void revoke_all() noexcept;

    std::vector<SecretValue> newest_values() const;
    /// The name of a secret that `text` holds.
    std::optional<std::string> find_in(std::string_view text) const;

private:
    struct Secret {
        std::string name;
        SecretSource source;
        Path file;
        std::deque<std::string> values;  ///< the newest is last
        Clock::time_point expires = Clock::time_point::max();
        Clock::time_point next_try;
    };
    using OnEnd = std::function<void(const std::string& output, const std::optional<std::string>& failure)>;
    struct Command {
        std::unique_ptr<HostCommand> process;
        Clock::time_point deadline;
        OnEnd on_end;
    };

    void run(const std::string& line, std::string_view input, const OnEnd& on_end);
    void wait_for_commands();
    void fetch(Secret& secret, const OnFetched& on_fetched);
    void adopt(Secret& secret, const std::string& value, Clock::time_point asked_at);
    void revoke(const Secret& secret, const std::string& value);

    const Host& host_;
    OnValue on_value_;
    std::optional<HostShell> shell_;
    std::map<std::string, Secret> secrets_;
    std::map<std::string, std::string> names_;      ///< by value
    std::list<std::shared_ptr<Command>> commands_;  ///< a turn of the poller may outlast one
};

}  // namespace agentbox::gate
