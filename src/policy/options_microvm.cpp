// The table's rows for microvm isolation.

#include "policy/bindings.hpp"

namespace agentbox {

std::vector<Option> microvm_options() {
    return {
        {"microvm.accel",
         {},
         "kvm, or tcg to emulate the CPU, which is slow and no security boundary",
         bind::choice(FIELD(microvm.accel), {"kvm", "tcg"})},
        {"microvm.kernel",
         {},
         "a folder from 'agentbox kernel prepare --to', or a kernel with its drivers built in",
         bind::text(FIELD(microvm.kernel))},
        {"microvm.boot_timeout",
         {},
         "how long the guest may take to boot",
         bind::limit(FIELD(microvm.boot_timeout), parse_duration)},
    };
}

}  // namespace agentbox
