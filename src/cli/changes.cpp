#include "cli/commands.hpp"
#include "sys/error.hpp"

namespace agentbox {

int changes_main(Arguments /*arguments*/) {
    fail("this version of agentbox keeps no changes; use --workspace-mode rw to let writes through");
}

}  // namespace agentbox
