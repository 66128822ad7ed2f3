#include "cli/commands.hpp"
#include "sys/error.hpp"

namespace agentbox {

int image_main(Arguments /*arguments*/) {
    fail("this version of agentbox has no image command");
}

}  // namespace agentbox
