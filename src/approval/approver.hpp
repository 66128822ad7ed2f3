#pragma once

#include <memory>

#include "host/host.hpp"
#include "lifecycle/result.hpp"
#include "policy/policy.hpp"
#include "sys/event_loop.hpp"

namespace agentbox {

/// Its strings may hold any bytes, and are escaped wherever they are shown.
struct Question {
    enum class Kind { host, command, file };
    Kind kind = Kind::host;
    std::string subject;      ///< HOST:PORT, a command line or a path
    std::string reason;       ///< why it was denied
    std::string hint;         ///< the flag that would allow it
    bool offers_run = false;  ///< otherwise the prompt offers only yes, which is once, and no
};

enum class Answer { no, once, run };

std::string_view name_of(Question::Kind kind);
std::string_view name_of(Answer answer);

/// Whether a run puts its denials to anyone.
inline bool asks(const ApprovalPolicy& policy) {
    return policy.ask || !policy.command.empty();
}

/// One question that is waiting for its answer. Destroying it withdraws the question.
class Asking {
public:
    struct Outcome {
        Answer answer = Answer::no;
        std::string by;  ///< "terminal" or "command"; or why there is no answer, as "timeout" or "nobody"
    };

    virtual ~Asking() = default;
    virtual void watch(Poller& poller) = 0;
    std::optional<Outcome> outcome;
};

/// Puts questions to approval.command if there is one, and otherwise to the person at the terminal.
/// Silence, a failure, or nobody to ask means no.
class Approver {
public:
    /// `untrusted` are the host's folders whose contents a sandbox could have chosen.
    Approver(const ApprovalPolicy& policy, const Host& host, std::string id, std::vector<Path> untrusted);

    /// Blocks. No sandbox may be using the terminal.
    Answer ask(const Question& question) { return wait_for(question).answer; }
    /// The same, while `meanwhile` keeps the caller's own loop going.
    Asking::Outcome wait_for(const Question& question, const std::function<void(Poller&)>& meanwhile = {});
    std::unique_ptr<Asking> start(const Question& question);
    bool uses_terminal() const { return policy_.command.empty(); }

private:
    const ApprovalPolicy& policy_;
    const Host& host_;
    std::string id_;
    std::vector<Path> untrusted_;
};

/// For a run under `policy`. Throws if its sandbox could change approval.command.
Approver approver_for(const Policy& policy, const Host& host, const std::string& id);

}  // namespace agentbox
