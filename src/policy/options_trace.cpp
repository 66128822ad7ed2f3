#include "policy/bindings.hpp"

namespace agentbox {
namespace {

/// A bare name is looked up on the sandbox's PATH. Anything with a slash is a path.
WrittenRule parse_program(const std::string& item, const Origin& origin) {
    if (item.empty()) fail("an entry is empty");
    const bool is_path = item.find('/') != std::string::npos;
    return {is_path ? origin.anchor(item) : item, origin.place};
}

}  // namespace

std::vector<Option> trace_options() {
    return {
        {"commands.allow",
         {{"--allow-command", "NAME"}},
         "allow only these programs to be executed",
         bind::list_of(FIELD(commands.allow), parse_program,
                       [](const WrittenRule& rule) { return rule.text; })},
        {"audit.trace",
         {{"--trace"}},
         "record programs, files and denied system calls, and explain what was missing",
         bind::boolean(FIELD(audit.trace))},
    };
}

}  // namespace agentbox
