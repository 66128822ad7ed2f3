#include "cli/commands.hpp"
#include "sys/error.hpp"

namespace agentbox {

int cp_main(Arguments /*arguments*/) {
    fail("this version of agentbox has no cp command");
}

}  // namespace agentbox
