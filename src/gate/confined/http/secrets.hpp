#pragma once

#include <deque>

#include "gate/confined/http/head.hpp"
#include "gate/confined/http/scrubber.hpp"
#include "gate/confined/login/logins.hpp"
#include "gate/confined/supervisor_link.hpp"

namespace agentbox::gate {

/// Puts the real values into requests in place of the placeholders, and knows what responses must not show.
class Secrets {
public:
    Secrets(Loop& loop, const Setup& setup, SupervisorLink& supervisor);

    void adopt(const SecretValue& newest);
    /// Swaps the placeholders of this target's credentials and logins in the fields of `head`. Throws a
    /// Failure.
    Task<> inject(const WebRequest& request, Head& head);
    const Substitutions& substitutions() const { return substitutions_; }
    Logins& logins() { return logins_; }

private:
    struct Secret {
        std::string name;
        std::string placeholder;
        std::deque<std::string> values;  ///< the newest is last
        Clock::time_point expires;       ///< long ago, until there is a value
        bool is_being_fetched = false;
    };

    Task<> refresh(Secret& secret);
    bool is_granted(const Secret& secret, const WebRequest& request, const Field& field) const;
    Task<> add_unasked(const WebRequest& request, Head& head);
    void swap_in(const Secret& secret, Field& field);
    void conceal(const std::string& secret, const std::string& placeholder);
    void conceal_basic(const Substitution& form);
    void list_substitutions();

    Loop& loop_;
    const std::vector<Credential>& credentials_;
    SupervisorLink& supervisor_;
    std::map<std::string, Secret> secrets_;
    Substitutions lasting_;
    std::deque<Substitution> basic_forms_;
    Substitutions substitutions_;
    Logins logins_;
};

}  // namespace agentbox::gate
