#include "cli/commands.hpp"
#include "sys/error.hpp"

namespace agentbox {

int kernel_main(Arguments /*arguments*/) {
    fail("this version of agentbox has no kernel command");
}

}  // namespace agentbox
