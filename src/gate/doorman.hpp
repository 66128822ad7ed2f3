#pragma once

#include "gate/setup.hpp"
#include "gate/stream.hpp"

namespace agentbox::gate {

/// Meets each target before it is judged. Where someone can be asked about a denial, it makes the
/// connection wait for the answer, and widens what the judge allows. It refuses nothing itself.
class Doorman {
public:
    explicit Doorman(Setup& setup) : setup_(setup) {}

    Task<> meet(Session& session, Endpoint target);
    bool would_ask_about(const Endpoint& target) const;
    void answer(const Endpoint& target, Consent consent);
    /// Withdraws what is open, and asks no more.
    void close();

private:
    struct Waiting {
        explicit Waiting(Loop& loop) : answered(loop) {}
        Alarm answered;
        std::optional<Consent> consent;
    };

    Setup& setup_;
    std::map<std::string, std::shared_ptr<Waiting>> waiting_;  ///< by target
    std::set<std::string> refused_;
    bool is_closed_ = false;
};

}  // namespace agentbox::gate
