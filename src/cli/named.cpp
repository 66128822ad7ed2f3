#include "cli/commands.hpp"
#include "sys/error.hpp"

namespace agentbox {

int start_main(Arguments /*arguments*/) {
    fail("this version of agentbox has no start command");
}

int ps_main(Arguments /*arguments*/) {
    fail("this version of agentbox has no ps command");
}

int stop_main(Arguments /*arguments*/) {
    fail("this version of agentbox has no stop command");
}

}  // namespace agentbox
