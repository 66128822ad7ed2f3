#pragma once

#include <set>

#include "gate/confined/io/stream.hpp"

namespace agentbox::gate {

/// Sees each target before it is judged. Where someone can be asked about a denial, it makes the connection
/// wait for the answer, and widens what the judge allows. It refuses nothing itself.
class Approvals {
public:
    Approvals(NetworkJudge& judge, SupervisorLink& supervisor) : judge_(judge), supervisor_(supervisor) {}

    Task<> ask_if_denied(Session& session, Endpoint target);
    bool would_ask_about(const Endpoint& target) const;
    void answer(const Endpoint& target, Decision decision);
    void begin_command() { asked_ = 0; }
    /// Withdraws what is open, and asks no more.
    void close();

private:
    struct Waiting {
        explicit Waiting(Loop& loop) : answered(loop) {}
        Alarm answered;
        std::optional<Decision> decision;
    };

    NetworkJudge& judge_;
    SupervisorLink& supervisor_;
    size_t asked_ = 0;
    std::map<std::string, std::shared_ptr<Waiting>> waiting_;  ///< by target
    std::set<std::string> refused_;
    bool is_closed_ = false;
};

}  // namespace agentbox::gate
