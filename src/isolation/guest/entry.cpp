#include "isolation/guest/entry.hpp"

#include <unistd.h>

#include <string_view>

#include "plan/guest.hpp"

namespace agentbox::guest {

void run_if_init(int argc, char** argv) {
    if (argc < 1 || std::string_view(argv[0]) != guest_init_path) return;
    if (argc > 1 && std::string_view(argv[1]) == rehearsal_argument) _exit(0);
    if (getpid() != 1) return;
    if (argc > 1 && std::string_view(argv[1]) == "gvisor") gvisor_main({argv + 2, argv + argc});
    microvm_main();
}

}  // namespace agentbox::guest
