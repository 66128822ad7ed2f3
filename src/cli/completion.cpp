#include "cli/commands.hpp"
#include "sys/error.hpp"

namespace agentbox {

int completion_main(Arguments /*arguments*/) {
    fail("this version of agentbox has no completion command");
}

}  // namespace agentbox
