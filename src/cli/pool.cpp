#include "cli/commands.hpp"
#include "sys/error.hpp"

namespace agentbox {

int pool_main(Arguments /*arguments*/) {
    fail("this version of agentbox has no pool command");
}

}  // namespace agentbox
