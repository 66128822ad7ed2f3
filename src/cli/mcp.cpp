#include "cli/commands.hpp"
#include "sys/error.hpp"

namespace agentbox {

int mcp_main(Arguments /*arguments*/) {
    fail("this version of agentbox has no mcp command");
}

}  // namespace agentbox
