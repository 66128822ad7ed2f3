#include "policy/bindings.hpp"

namespace agentbox {

std::vector<Option> microvm_options() {
    using enum ValueType;
    return {
        {"microvm.accel", {}, "", bind::refused(text)},
        {"microvm.kernel", {}, "", bind::refused(text)},
    };
}

}  // namespace agentbox
