// What a command says to the keeper of a nested sandbox, and what that reports to the outer supervisor.

#include "nesting/protocol.hpp"
#include "wire_format.hpp"

namespace agentbox::nesting {
namespace {

using namespace fuzz;

void check_message(std::string_view bytes) {
    const auto message = check_wire_format(bytes, encode, decode);
    if (const auto* ended = message ? std::get_if<Ended>(&*message) : nullptr)
        require(!name_of(ended->reason).empty(), "a reason has a name");
}

std::vector<std::string> sample_messages() {
    auto samples = blank_messages<Message>(encode);
    samples.push_back(encode(Request{{"-p", "high", "true"}, {"PATH=/bin"}, "/tmp", 022, {1}, {0, 1, 2}}));
    Ended ended{.run = 1, .has_result = true, .error = "refused"};
    ended.programs.add({{"/bin/true", {"true"}, 1}});
    ended.files.add({{"/tmp/f", "write", 1}});
    samples.push_back(encode(ended));
    return samples;
}

const Target nesting_message("nesting_message", check_message, sample_messages);

}  // namespace
}  // namespace agentbox::nesting
