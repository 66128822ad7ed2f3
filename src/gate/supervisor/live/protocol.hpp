#pragma once

// What `agentbox net` and a running sandbox's supervisor say to each other: one question, and one answer.

#include <string>
#include <variant>
#include <vector>

#include "core/frames.hpp"

namespace agentbox::gate::live {

constexpr size_t largest_message = size_t{4} << 20;

struct Question {
    enum class Action { list, allow, deny, publish };
    Action action = Action::list;
    std::string rule;  ///< or HOSTPORT[:PORT]
    void fields(auto& visit) { visit(action, rule); }
};

std::string_view name_of(Question::Action action);

struct ListedRule {
    std::string action;  ///< "allow", "deny" or "publish"
    std::string rule;
    std::string origin;
    void fields(auto& visit) { visit(action, rule, origin); }
};

/// The answer, as things are once the change is in force.
struct State {
    std::string id;
    std::string profile;
    std::string workspace;
    std::string program;  ///< of the latest command
    std::string mode;
    std::vector<ListedRule> rules;
    std::string warning;
    void fields(auto& visit) { visit(id, profile, workspace, program, mode, rules, warning); }
};

struct Refused {
    std::string reason;
    void fields(auto& visit) { visit(reason); }
};

using Message = std::variant<Question, State, Refused>;
std::string encode(const Message& message);
/// Throws at a malformed one.
Message decode(std::string_view bytes);
using Link = MessageStream<Message, encode, decode>;

}  // namespace agentbox::gate::live
