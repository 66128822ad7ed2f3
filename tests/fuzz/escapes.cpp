// A command's output on its way to a terminal.

#include "escape_properties.hpp"
#include "target.hpp"

namespace agentbox::fuzz {
namespace {

void check_escapes(std::string_view input) {
    const std::string_view broken = testing::broken_promise(cut_up(input));
    require(broken.empty(), broken);
}

const Target escapes("escapes", check_escapes);

}  // namespace
}  // namespace agentbox::fuzz
