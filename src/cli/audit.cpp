#include "cli/commands.hpp"
#include "sys/error.hpp"

namespace agentbox {

int audit_main(Arguments /*arguments*/) {
    fail("this version of agentbox has no audit command");
}

}  // namespace agentbox
