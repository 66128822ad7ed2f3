#pragma once

#include <deque>

#include "gate/activity.hpp"
#include "gate/denials.hpp"
#include "gate/head.hpp"
#include "gate/loop.hpp"
#include "gate/scrubber.hpp"
#include "host/host_command.hpp"

namespace agentbox::gate {

/// The real values behind the placeholders: fetched, put into requests, and revoked.
class Secrets {
public:
    Secrets(const std::vector<Credential>& credentials, const Host& host, Activity& activity);
    Secrets(const Secrets&) = delete;
    Secrets& operator=(const Secrets&) = delete;
    ~Secrets() { revoke_all(); }

    /// Says where the file of the credential `name` is.
    void locate_file(const std::string& name, const Path& file);
    std::string placeholder_of(const std::string& name) const;
    /// Fetches what has not been fetched yet. Throws.
    void fetch_all(HostShell shell);
    void revoke_all() noexcept;

    /// Swaps the placeholders of this target's credentials in the fields of `head`. Throws a Failure.
    Task<> inject(Loop& loop, Denials& denials, const WebRequest& request, Head& head);
    /// Adds to what responses must not show.
    void conceal(const Substitution& form);
    const Substitutions& substitutions() const { return substitutions_; }

private:
    struct Secret {
        std::string name;
        SecretSource source;
        std::string placeholder;
        Path file;
        std::deque<std::string> values;  ///< the newest is last
        Clock::time_point expires = Clock::time_point::max();
        Clock::time_point next_try;
        bool is_being_fetched = false;
    };

    std::string fetch(const Secret& secret) const;
    void revoke(const Secret& secret, const std::string& value) const noexcept;
    void adopt(Secret& secret, const std::string& value, Clock::time_point asked_at);
    Task<> refresh(Loop& loop, Denials& denials, Secret& secret);
    bool is_granted(const Secret& secret, const Endpoint& target, Scheme scheme, const Field& field) const;
    void swap_in(const Secret& secret, Field& field);
    void conceal_basic(const Substitution& form);
    void list_substitutions();

    const std::vector<Credential>& credentials_;
    const Host& host_;
    Activity& activity_;
    std::optional<HostShell> shell_;
    std::map<std::string, Secret> secrets_;
    Substitutions lasting_;
    std::deque<Substitution> basic_forms_;
    Substitutions substitutions_;
};

}  // namespace agentbox::gate
