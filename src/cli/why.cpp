#include "cli/commands.hpp"
#include "sys/error.hpp"

namespace agentbox {

int why_main(Arguments /*arguments*/) {
    fail("this version of agentbox has no why command");
}

}  // namespace agentbox
