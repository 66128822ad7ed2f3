#include "cli/commands.hpp"
#include "sys/error.hpp"

namespace agentbox {

int exec_main(Arguments /*arguments*/) {
    fail("this version of agentbox has no exec command");
}

}  // namespace agentbox
