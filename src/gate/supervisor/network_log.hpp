#pragma once

#include <deque>
#include <set>

#include "gate/shared/messages.hpp"
#include "lifecycle/result.hpp"

namespace agentbox::gate {

/// What the gate has reported, for stderr and the result. The sandbox chooses the entries, so all is bounded.
class NetworkLog {
public:
    void add(const Refusal& refusal);
    void add(const Traffic& traffic);
    void add(const SecretUse& use);
    void add(const Warning& warning) { warn(warning.text); }
    /// Tells the caller once of trouble that is no denial.
    void warn(const std::string& message);

    /// For stderr alone.
    void tell(const std::string& message) { print_later(message); }

    /// Prints each line once stderr has room, so that a reader who has stopped cannot stop the supervisor.
    void watch(Poller& poller);
    /// Hands over what came since the last call.
    void report(Result& result, bool may_print);

private:
    void print_later(const std::string& line);

    CappedList<Denial> denials_;
    CappedList<Connection> connections_;
    CappedList<CredentialUse> credentials_;
    CappedList<std::string> failures_;
    std::set<std::string> lines_;
    std::deque<std::string> unprinted_;
};

}  // namespace agentbox::gate
